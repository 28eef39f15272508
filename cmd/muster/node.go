package main

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

func nodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "node", Short: "Add, drain, resume, restart or remove nodes while jobs run", Example: "  muster node drain n3 --wait",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("usage: muster node add|drain|resume|restart|remove NODE; see `muster node --help`")
		},
	}
	cmd.AddCommand(nodeAddCommand(), nodeDrainCommand(), nodeResumeCommand(), nodeRestartCommand(), nodeRemoveCommand())
	return cmd
}

func nodeAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NODE[:SLOTS]...", Short: "Start more nodes, as the others were started", Args: arguments(1, math.MaxInt),
		Long:    "Start more nodes, as the others were started. In a cluster on loopback, any name is one more node on this host.",
		Example: "  muster node add 'n[17-20]:32'",
	}
	var request boot.Request
	cmd.Flags().IntVar(&request.Slots, "slots", 0, "give each `N` slots and CPUs")
	cmd.Flags().StringVar(&request.Launcher, "launcher", "", "reach these hosts this `way`, now and when they start again")
	return dirCommand(cmd, func(ctx context.Context, dir clusterdir.Dir, args []string) error {
		named, err := (&hostFlags{hosts: args}).named(ctx)
		if err != nil {
			return err
		}
		return boot.Add(ctx, dir, named.Nodes, request)
	})
}

// eachNode calls do with the nodes that hostlist expressions name.
func eachNode(args []string, do func(name string) error) error {
	names, err := alloc.ExpandHostlist(strings.Join(args, ","))
	for i := 0; err == nil && i < len(names); i++ {
		err = do(names[i])
	}
	return err
}

func nodeDrainCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "drain NODE...", Short: "Give nodes no new work", Example: "  muster node drain n3 --wait", Args: arguments(1, math.MaxInt)}
	force := cmd.Flags().Bool("force", false, "also stop what they run; tasks run again elsewhere without spending a retry")
	wait := cmd.Flags().Bool("wait", false, "return once they are idle and their output is held elsewhere")
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		err := eachNode(in.args, func(name string) error { return in.Drain(ctx, name, *force) })
		if err != nil || !*wait {
			return err
		}
		return eachNode(in.args, func(name string) error { return in.AwaitDrained(ctx, name) })
	})
}

func nodeResumeCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "resume NODE...", Short: "Give drained nodes work again", Example: "  muster node resume n3", Args: arguments(1, math.MaxInt),
	}, func(ctx context.Context, in invocation) error {
		return eachNode(in.args, func(name string) error { return in.Resume(ctx, name) })
	})
}

func nodeRestartCommand() *cobra.Command {
	return dirCommand(&cobra.Command{
		Use: "restart [NODE...]", Short: "Restart daemons one at a time on the executable that is now installed", Args: arguments(0, math.MaxInt),
		Long:    "Restart the daemons of some nodes, or of all, one at a time, on the executable that is now installed. Jobs go on.",
		Example: "  muster node restart",
	}, func(ctx context.Context, dir clusterdir.Dir, args []string) (err error) {
		var names []string
		if len(args) > 0 {
			if names, err = alloc.ExpandHostlist(strings.Join(args, ",")); err != nil {
				return err
			}
		}
		return boot.Restart(ctx, dir, names, func(n client.Node) { note("%s runs version %s", n.Name, n.Version) })
	})
}

func nodeRemoveCommand() *cobra.Command {
	return dirCommand(&cobra.Command{
		Use: "remove NODE...", Short: "Drain nodes by force, and stop them", Example: "  muster node remove n3", Args: arguments(1, math.MaxInt),
	}, func(ctx context.Context, dir clusterdir.Dir, args []string) error {
		return eachNode(args, func(name string) error { return boot.Remove(ctx, dir, name) })
	})
}

type knownCluster struct {
	Dir   string `json:"dir"`
	State string `json:"state"` // running, no quorum or stopped
	Head  string `json:"head"`
	Nodes int    `json:"nodes_up"`
	Jobs  int    `json:"jobs_unfinished"`
}

func clustersCommand() *cobra.Command {
	var flags common
	cmd := &cobra.Command{
		Use: "clusters", Short: "List this user's clusters", Example: "  muster clusters", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dirs, err := clusterdir.Known()
			clusters := make([]knownCluster, len(dirs))
			var asking sync.WaitGroup
			for i, dir := range dirs {
				asking.Go(func() { clusters[i] = describeCluster(cmd.Context(), dir) })
			}
			asking.Wait()
			return table[knownCluster]{
				header: "DIR\tSTATE\tHEAD\tNODES\tJOBS",
				row: func(c knownCluster) []string {
					return []string{c.Dir, c.State, c.Head, number(c.Nodes), number(c.Jobs)}
				},
			}.print(all(clusters, err), flags.json)
		},
	}
	flags.register(cmd)
	return cmd
}

func describeCluster(ctx context.Context, dir clusterdir.Dir) knownCluster {
	if !boot.Running(ctx, dir) {
		return knownCluster{Dir: string(dir), State: "stopped"}
	}
	status, err := statusOf(ctx, dir)
	known := knownCluster{string(dir), "running", status.Head, status.NodesUp, status.Pending + status.Running}
	if err != nil || status.Stale {
		known.State = "no quorum"
	}
	return known
}

func statusOf(ctx context.Context, dir clusterdir.Dir) (client.Status, error) {
	c, err := client.Dial(ctx, client.Config{Dir: string(dir)})
	if err != nil {
		return client.Status{}, err
	}
	defer c.Close()
	return c.Status(ctx)
}
