package main

import (
	"context"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

// clusterFlags describes a cluster to start.
type clusterFlags struct {
	flags       *pflag.FlagSet
	local       int
	slots       int
	memory      size
	gpus        []string
	nodeTimeout time.Duration
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.flags.IntVar(&f.local, "local", 0, "start `N` nodes on this host's loopback, named node0 and up")
	f.flags.IntVar(&f.slots, "slots", 0, "give each node `N` slots and CPUs (default its cores)")
	f.flags.Var(&f.memory, "node-mem", "give each node this much memory for tasks (default its allocation's, else the host's)")
	f.flags.StringSliceVar(&f.gpus, "node-gpus", nil, "give each node these `devices`, such as 0,1 (default those in its environment)")
	registerNodeTimeout(f.flags, &f.nodeTimeout)
}

func registerNodeTimeout(flags *pflag.FlagSet, timeout *time.Duration) {
	flags.Var(&duration{timeout, boot.MinNodeTimeout}, "node-timeout", "how long a node may be silent before it is lost (default 30s)")
}

func (f *clusterFlags) request() (request boot.Request, err error) {
	request = boot.Request{Slots: f.slots, Memory: int64(f.memory), GPUs: f.gpus, NodeTimeout: f.nodeTimeout}
	if f.flags.Changed("slots") && f.slots < 1 {
		return request, fmt.Errorf("--slots must be at least 1, not %d", f.slots)
	}
	if f.flags.Changed("local") {
		request.Nodes, err = boot.LocalNodes(f.local)
	}
	return request, err
}

func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
}

func upCommand() *cobra.Command {
	var flags common
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use: "up", Short: "Start a cluster, or resume the one in the directory", Example: "  muster up --local 5 --slots 2", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := cluster.request()
			if err != nil {
				return err
			}
			dir, err := clusterdir.Find(flags.dir)
			if err != nil {
				return err
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			settings, err := boot.Up(ctx, dir, request)
			if err != nil {
				return err
			}
			if flags.json {
				return printStatusOf(ctx, dir)
			}
			note("%s up in %s", count(len(settings.Nodes), "node is", "nodes are"), dir)
			return nil
		},
	}
	flags.register(cmd)
	cluster.register(cmd)
	return cmd
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

func printStatusOf(ctx context.Context, dir clusterdir.Dir) error {
	c, err := client.Dial(ctx, client.Config{Dir: string(dir)})
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	return printJSON(status)
}

func downCommand() *cobra.Command {
	var flags common
	cmd := &cobra.Command{
		Use: "down", Short: "Stop the cluster and its running jobs, and keep its state", Example: "  muster down", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := clusterdir.Find(flags.dir)
			if err != nil {
				return err
			}
			wasRunning, err := boot.Down(cmd.Context(), dir)
			if err == nil && !wasRunning {
				note("the cluster in %s was not running", dir)
			}
			return err
		},
	}
	flags.register(cmd)
	return cmd
}
