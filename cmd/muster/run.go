package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

type runFlags struct {
	submitFlags
	spec     client.RunSpec
	ranks    int
	stdin    string
	rankfile string
	dry      bool
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use: "run [flags] [--] CMD... [: -n N CMD...]", Short: "Run a parallel job", DisableFlagsInUseLine: true,
		Long:    "Run a parallel job. With no cluster running, or with --local, start one and stop it when the job ends.",
		Example: "  muster run --local 3 -n 6 hostname\n  muster run -n 1 ./master : -n 7 ./worker",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(f.complete(args, cmd.Flags().Changed("np")), f.useRankfile(cmd.Flags().Changed("map-by"))); err != nil {
				return err
			}
			if f.dry {
				return f.dryRun(cmd.Context())
			}
			if len(args) == 0 {
				return arguments(1, 1)(cmd, args)
			}
			streams := terminalStreams()
			if f.spec.Stdin != nil {
				streams.Stdin, streams.Replay = os.Stdin, f.spec.Restarts > 0
			}
			return f.submit(cmd.Context(), f.send, streams)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.IntVarP(&f.ranks, "np", "n", 0, "the number of ranks (default one in every slot)")
	flags.StringVar(&f.spec.MapBy, "map-by", "slot", "slot, node, seq or ppr:N:node")
	flags.BoolVar(&f.spec.Oversubscribe, "oversubscribe", false, "start at once, even with more ranks than free slots")
	flags.IntVar(&f.spec.Restarts, "restarts", 0, "start again up to `N` times when a node is lost")
	flags.StringVar(&f.rankfile, "rankfile", "", "a `file` that names each rank's host, as for Open MPI")
	flags.BoolVar(&f.dry, "dry-run", false, "print where the ranks would go, and start nothing")
	flags.StringVar(&f.stdin, "stdin", "0", "the `rank` that reads stdin, or none")
	return cmd
}

func (f *runFlags) send(ctx context.Context, s session) (_ proc.JobID, err error) {
	var names []string
	if f.rankfile != "" { // which may count hosts
		nodes, err := s.Nodes(ctx)
		if err != nil {
			return 0, err
		}
		for _, node := range nodes {
			if node.State != "left" {
				names = append(names, node.Name)
			}
		}
	}
	if f.spec.Hosts, err = f.hostsOf(s.named, names, s.restrict); err != nil {
		return 0, err
	}
	return s.Submit(ctx, f.spec)
}

func (f *runFlags) complete(args []string, counted bool) (err error) {
	if counted && f.ranks < 1 {
		return fmt.Errorf("-n must be at least 1, not %d", f.ranks)
	}
	if f.spec.JobOptions, err = f.jobOptions(); err != nil {
		return err
	}
	if f.spec.Apps, err = splitApps(args, f.ranks); err != nil || f.stdin == "none" {
		return err
	}
	rank, err := strconv.ParseUint(f.stdin, 10, 32)
	if err != nil {
		return fmt.Errorf("--stdin takes a rank or none, not %q", f.stdin)
	}
	if size := (&fsm.Spec{Apps: f.spec.Apps}).Ranks(); size > 0 && rank >= uint64(size) {
		return fmt.Errorf("cannot send stdin to rank %d of a job of size %d", rank, size)
	}
	if !f.detach && stdinUsable() {
		f.spec.Stdin = new(proc.Rank(rank))
	}
	return nil
}

// splitApps cuts a command line at each ": -n N". Any other colon is an argument.
func splitApps(args []string, ranks int) ([]client.App, error) {
	apps := []client.App{{Ranks: ranks}}
	for i := 0; i < len(args); i++ {
		if args[i] != ":" || i+1 == len(args) || !slices.Contains([]string{"-n", "-np", "--np"}, args[i+1]) {
			last := &apps[len(apps)-1]
			last.Argv = append(last.Argv, args[i])
			continue
		}
		if i += 2; i+1 >= len(args) {
			return nil, errors.New("a colon and -n must be followed by a number of ranks and a command")
		}
		n, err := strconv.Atoi(args[i])
		if err != nil || n < 1 {
			return nil, fmt.Errorf("-n must be at least 1, not %q", args[i])
		}
		if apps = append(apps, client.App{Ranks: n}); args[i+1] == "--" {
			i++
		}
	}
	if len(apps) > 1 && ranks == 0 {
		return nil, errors.New("with several programs, each needs its -n")
	}
	return apps, nil
}

// stdinUsable is false for what holds no input, and for a terminal that would
// stop this process, in the background, for reading it.
func stdinUsable() bool {
	if group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP); err == nil {
		return int(int32(group)) == unix.Getpgrp()
	}
	if mode, err := unix.FcntlInt(0, unix.F_GETFL, 0); err != nil || mode&unix.O_ACCMODE == unix.O_WRONLY { // as nohup leaves it
		return false
	}
	stdin, stdinErr := os.Stdin.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return stdinErr == nil && (nullErr != nil || !os.SameFile(stdin, null))
}
