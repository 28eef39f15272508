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
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/node"
)

type daemonFlags struct {
	daemon.Options
	dir                 string
	hosts               hostFlags
	port                uint16
	invited, background bool
	launch              uint64
	nodeTimeout         time.Duration
}

func daemonCommand() *cobra.Command {
	var f daemonFlags
	cmd := &cobra.Command{
		Use: "daemon", Short: "Run one node, in the foreground", Args: arguments(0, 0),
		Long: "Run one node, in the foreground. In an empty directory it founds a cluster. Otherwise it joins the daemons\n" +
			"that the directory lists, or those at --join; a copy of the cluster's file \"secret\" is all that it needs for that.\n" +
			"Started on every node at once, by srun or with --port and a list of hosts, the daemons form a cluster by themselves.",
		Example: "  muster daemon --dir /shared/cluster\n  muster daemon --name spare --join 127.0.0.1:7000\n  srun --ntasks-per-node=1 muster daemon --port 7000",
		RunE: func(cmd *cobra.Command, _ []string) error {
			node.Settle()
			ctx, stop := untilToldToLeave(cmd.Context())
			defer stop()
			started, err := f.complete(ctx)
			if errors.Is(err, boot.ErrStopped) {
				return exitError{0, err.Error()}
			} else if err != nil || f.background {
				return err
			}
			return node.RunKeeper(ctx, f.Options, func() { go started() }, newLog("keeper"))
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
	registerNetwork(flags, &f.Iface, &f.port)
	f.hosts.register(flags)
	flags.Uint64Var(&f.launch, "launch", 0, "the launch that `up` started it for, whose settings are in the directory")
	flags.BoolVar(&f.invited, "invited", false, "take all that from stdin")
	flags.BoolVar(&f.background, "background", false, "with --invited, return once the node runs")
	for _, name := range []string{"launch", "invited", "background"} {
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

// complete fills in the options, and returns what to do once the daemon is listening.
func (f *daemonFlags) complete(ctx context.Context) (started func(), err error) {
	if f.invited || f.launch != 0 {
		started, err = f.asInvited(ctx)
	} else {
		started, err = f.byHand(ctx)
	}
	f.Slots = cmp.Or(f.Slots, runtime.NumCPU())
	f.CPUs, f.Memory = cmp.Or(f.CPUs, f.Slots), cmp.Or(f.Memory, node.Memory())
	if f.GPUs == nil {
		f.GPUs = node.GPUs()
	}
	f.GPUs = slices.Compact(slices.Sorted(slices.Values(f.GPUs)))
	f.Settings.Nodes = nil // of no use to a node, and large
	return started, err
}

func (f *daemonFlags) asInvited(ctx context.Context) (started func(), err error) {
	var invitation boot.Invitation
	if f.invited {
		invitation, err = boot.ReadInvitation(os.Stdin)
	} else {
		invitation, err = boot.Invited(clusterdir.Dir(f.dir), f.Name, f.launch)
	}
	if err == nil && f.background {
		err = invitation.Detach(ctx)
	}
	f.Options = invitation.Options()
	return func() {
		if contact, err := f.Dir.Contact(f.Name); err == nil && f.invited {
			boot.AnnounceContact(contact)
		}
	}, cmp.Or(err, os.Chdir("/")) // or it would keep a file system busy
}

func (f *daemonFlags) byHand(ctx context.Context) (started func(), err error) {
	if f.Slots < 0 || f.CPUs < 0 {
		return nil, errors.New("--slots and --cpus cannot be negative")
	}
	for _, addr := range append([]string{cmp.Or(f.Listen, ":0")}, f.Join...) {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return nil, fmt.Errorf("--listen and --join take HOST:PORT: %w", err)
		}
	}
	stepName, _, inStep := alloc.SlurmStepNode(os.Getenv)
	if f.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		f.Name = cmp.Or(stepName, host)
		f.Aliases = append(f.Aliases, boot.HostAlias(f.Name)...)
	}
	if err := clusterdir.CheckName(f.Name); err != nil {
		return nil, err
	}
	if f.Dir, err = clusterdir.Find(f.dir); err != nil {
		return nil, err
	}
	f.Port, f.Deadline = int(f.port), boot.Deadline(ctx)
	request := boot.Request{NodeTimeout: f.nodeTimeout, Iface: f.Iface, Port: f.Port, Note: func(text string) { note("%s", text) }}
	if len(f.Join) == 0 && (inStep || f.Port != 0) {
		if request.Allocation, err = alloc.Find(ctx, f.hosts.sources()); err != nil {
			return nil, err
		}
	} else if f.hosts.given() {
		return nil, errors.New("daemons find each other from a list of hosts only with --port, and without --join")
	}
	nodes := request.Allocation.Nodes
	if len(nodes) == 0 {
		return func() {}, boot.ByHand(ctx, &f.Options, request)
	}
	own, err := fsm.Resolve(f.Name, nodes, func(n alloc.Node) (string, []string) { return n.Name, nil })
	if short, _, qualified := strings.Cut(f.Name, "."); err != nil && qualified {
		own, err = fsm.Resolve(short, nodes, func(n alloc.Node) (string, []string) { return n.Name, nil })
	}
	if err != nil {
		return nil, fmt.Errorf("%w in the allocation (%s); say which this is with --name", err, alloc.FoldHostlist(alloc.Names(nodes)))
	}
	f.Name = own.Name
	return boot.AsPeer(ctx, &f.Options, request, slices.Index(nodes, own))
}

func fingerprintCommand() *cobra.Command {
	return &cobra.Command{
		Use: boot.FingerprintCommand, Hidden: true,
		RunE: func(*cobra.Command, []string) error {
			fingerprint, err := boot.Fingerprint()
			fmt.Println(fingerprint)
			return err
		},
	}
}

func daemonProcessCommand() *cobra.Command {
	return &cobra.Command{
		Use: node.DaemonCommand + " NAME", Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node.Settle()
			ctx, stop := untilToldToLeave(cmd.Context())
			defer stop()
			return node.RunDaemon(ctx, ownVersion(), newLog("daemon"))
		},
	}
}

// untilToldToLeave also keeps a node from dying when its terminal or the reader of its log goes.
func untilToldToLeave(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2)
	return untilInterrupted(ctx)
}

func newLog(process string) *slog.Logger {
	return slog.New(slog.NewTextHandler(node.Impatient(os.Stderr), nil)).With("in", process)
}
