package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

// clusterFlags describes a cluster to start.
type clusterFlags struct {
	hostFlags
	flags           *pflag.FlagSet
	launcher, iface string
	port            uint16
	minNodes        int
	local           int
	slots           int
	memory          size
	gpus            []string
	nodeTimeout     time.Duration
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.flags.IntVar(&f.local, "local", 0, "start `N` nodes on this host's loopback, named node0 and up")
	f.flags.IntVar(&f.slots, "slots", 0, "give each node `N` slots and CPUs (default its cores)")
	f.flags.Var(&f.memory, "node-mem", "give each node this much memory for tasks (default its allocation's, else the host's)")
	f.flags.StringSliceVar(&f.gpus, "node-gpus", nil, "give each node these `devices`, such as 0,1 (default those in its environment)")
	f.hostFlags.register(f.flags)
	f.flags.StringVar(&f.launcher, "launcher", "", "ssh, srun, pbsdsh, blaunch, qrsh, or a `command` that takes a host, or {host}, and then the daemon's (default the scheduler's, else ssh)")
	f.flags.IntVar(&f.minNodes, "min-nodes", 0, "go on if at least `N` nodes start (default all)")
	registerNetwork(f.flags, &f.iface, &f.port)
	registerNodeTimeout(f.flags, &f.nodeTimeout)
}

func registerNodeTimeout(flags *pflag.FlagSet, timeout *time.Duration) {
	flags.Var(&duration{timeout, boot.MinNodeTimeout}, "node-timeout", "how long a node may be silent before it is lost (default 30s)")
}

func registerNetwork(flags *pflag.FlagSet, iface *string, port *uint16) {
	flags.StringVar(iface, "iface", "", "listen only on this `interface`, or on the address in a network such as 10.1.0.0/16")
	flags.Uint16Var(port, "port", 0, "the `port` that every daemon listens on (default any)")
}

func (f *clusterFlags) check() error {
	switch {
	case f.flags.Changed("slots") && f.slots < 1:
		return fmt.Errorf("--slots must be at least 1, not %d", f.slots)
	case f.flags.Changed("min-nodes") && f.minNodes < 1:
		return fmt.Errorf("--min-nodes must be at least 1, not %d", f.minNodes)
	case f.flags.Changed("local") && (f.local < 1 || f.local > boot.MaxLocal):
		return fmt.Errorf("--local takes 1 to %d nodes, not %d", boot.MaxLocal, f.local)
	}
	return nil
}

func (f *clusterFlags) request(ctx context.Context) (request boot.Request, err error) {
	request = boot.Request{
		Local: f.local, Slots: f.slots, Memory: int64(f.memory), GPUs: f.gpus, NodeTimeout: f.nodeTimeout,
		Launcher: f.launcher, Iface: f.iface, Port: int(f.port), MinNodes: f.minNodes, Note: func(text string) { note("%s", text) },
	}
	if err = f.check(); err == nil && f.local == 0 {
		request.Allocation, err = alloc.Find(ctx, f.sources())
	}
	return request, err
}

func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
}

func upCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "up", Short: "Start a cluster, or resume the one in the directory", Example: "  muster up --local 5 --slots 2"}
	return launchCommand(cmd, boot.Up)
}

// launchCommand completes cmd so that it has launch start the cluster that its flags describe.
func launchCommand(cmd *cobra.Command, launch func(context.Context, clusterdir.Dir, boot.Request) (boot.Launched, error)) *cobra.Command {
	var cluster clusterFlags
	cluster.register(cmd)
	cmd.Args = arguments(0, 0)
	return dirCommand(cmd, func(ctx context.Context, dir clusterdir.Dir, _ []string) error {
		if cluster.local > 0 && cluster.given() {
			return errors.New("--local starts nodes on this host, so it cannot go with a list of hosts")
		}
		request, err := cluster.request(ctx)
		if err != nil {
			return err
		}
		launched, err := launch(ctx, dir, request)
		if err != nil {
			return err
		}
		if !wantsJSON(cmd) {
			note("%s up in %s", count(launched.Nodes, "node is", "nodes are"), dir)
			return nil
		}
		status, err := statusOf(ctx, dir)
		if err != nil {
			return err
		}
		return printJSON(status)
	})
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

func downCommand() *cobra.Command {
	return dirCommand(&cobra.Command{
		Use: "down", Short: "Stop the cluster and its running jobs, and keep its state", Example: "  muster down", Args: arguments(0, 0),
	}, func(ctx context.Context, dir clusterdir.Dir, _ []string) error {
		wasRunning, err := boot.Down(ctx, dir)
		if err == nil && !wasRunning {
			note("the cluster in %s was not running", dir)
		}
		return err
	})
}
