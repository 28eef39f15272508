package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/proc"
)

type daemonFlags struct {
	daemon.Options
	dir         string
	vpid        int
	launch      uint64
	nodeTimeout time.Duration
}

func daemonCommand() *cobra.Command {
	var f daemonFlags
	cmd := &cobra.Command{
		Use: "daemon", Short: "Run one node, in the foreground", Args: arguments(0, 0),
		Long: "Run one node, in the foreground. In an empty directory it founds a cluster. Otherwise it joins the daemons\n" +
			"that the directory lists, or those at --join; a copy of the cluster's file \"secret\" is all that it needs for that.",
		Example: "  muster daemon --dir /shared/cluster\n  muster daemon --name spare --join 127.0.0.1:7000",
		RunE: func(cmd *cobra.Command, _ []string) error {
			node.Settle()
			ctx, stop := untilToldToLeave(cmd.Context())
			defer stop()
			if err := f.complete(); errors.Is(err, boot.ErrStopped) {
				return exitError{0, err.Error()}
			} else if err != nil {
				return err
			}
			return node.RunKeeper(ctx, f.Options, newLog("keeper"))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "", "the cluster `directory`")
	flags.StringVar(&f.Name, "name", "", "the node's `name` (default the host's)")
	flags.StringSliceVar(&f.Aliases, "alias", nil, "other `names` of the node")
	flags.StringVar(&f.Listen, "listen", "", "the `HOST:PORT` to listen on (default any port; on loopback if the cluster is)")
	flags.StringSliceVar(&f.Join, "join", nil, "the `HOST:PORT,...` of some daemons")
	flags.IntVar(&f.Slots, "slots", 0, "how many ranks the node takes (default its cores)")
	flags.IntVar(&f.CPUs, "cpus", 0, "how many CPUs it has for tasks (default --slots)")
	flags.Var((*size)(&f.Memory), "mem", "how much memory it has for tasks (default its allocation's, else the host's)")
	flags.StringSliceVar(&f.GPUs, "gpus", nil, "its `devices`, such as 0,1 (default $CUDA_VISIBLE_DEVICES or $ROCR_VISIBLE_DEVICES)")
	registerNodeTimeout(flags, &f.nodeTimeout)
	flags.IntVar(&f.vpid, "vpid", -1, "the node's place in the allocation")
	flags.Uint64Var(&f.launch, "launch", 0, "the launch that `up` started it for")
	flags.Lookup("vpid").Hidden, flags.Lookup("launch").Hidden = true, true
	return cmd
}

func (f *daemonFlags) complete() (err error) {
	if f.Slots < 0 || f.CPUs < 0 {
		return errors.New("--slots and --cpus cannot be negative")
	}
	f.Slots = cmp.Or(f.Slots, runtime.NumCPU())
	f.CPUs, f.Memory = cmp.Or(f.CPUs, f.Slots), cmp.Or(f.Memory, node.Memory())
	if f.GPUs == nil {
		f.GPUs = node.GPUs()
	}
	f.GPUs = slices.Compact(slices.Sorted(slices.Values(f.GPUs)))
	if f.Name == "" {
		if f.Name, err = os.Hostname(); err != nil {
			return err
		}
	}
	if err := clusterdir.CheckName(f.Name); err != nil {
		return err
	}
	for _, addr := range append([]string{cmp.Or(f.Listen, ":0")}, f.Join...) {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return fmt.Errorf("--listen and --join take HOST:PORT: %w", err)
		}
	}
	if f.vpid >= 0 {
		f.Vpid = new(proc.Vpid(f.vpid))
	}
	if f.Dir, err = clusterdir.Find(f.dir); err != nil {
		return err
	}
	if f.launch != 0 {
		f.Settings, err = boot.SettingsForLaunch(f.Dir, f.launch)
	} else {
		f.Settings, err = boot.SettingsByHand(f.Dir, f.Name, len(f.Join) > 0, f.nodeTimeout)
	}
	f.Settings.Nodes = nil // of no use to a node, and large
	return err
}

func daemonProcessCommand() *cobra.Command {
	return &cobra.Command{
		Use: node.DaemonCommand + " NAME", Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node.Settle()
			ctx, stop := untilToldToLeave(cmd.Context())
			defer stop()
			return node.RunDaemon(ctx, newLog("daemon"))
		},
	}
}

// untilToldToLeave also keeps a node from dying when its terminal or the reader of its log goes.
func untilToldToLeave(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2)
	return untilInterrupted(ctx)
}

func newLog(process string) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, nil)).With("in", process)
}
