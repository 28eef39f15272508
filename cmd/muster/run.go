package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/mpiargs"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

type runFlags struct {
	submitFlags
	spec                   client.RunSpec
	mpiexec                bool // the executable was called by that name
	tagOutput, prependRank bool
	stdin                  string
	rankfile, rankBy       string
	threads                bool
	dry, version           bool
}

func runCommand(mpiexec bool) *cobra.Command {
	f := runFlags{mpiexec: mpiexec}
	cmd := &cobra.Command{
		Use: "run [flags] [--] CMD... [: -n N CMD...]", Short: "Run a parallel job", DisableFlagsInUseLine: true,
		Long: "Run a parallel job. With no cluster running, or with --local, start one and stop it when the job ends.\n\n" +
			"It also takes these flags of mpirun and Hydra, with one dash or two, and refuses any other:\n" +
			"  -np N   -N N   -ppn N   -H LIST   -hosts LIST   -f FILE   -machinefile FILE   -wdir DIR   -l\n" +
			"  -x NAME[=VALUE]   -env NAME VALUE   -genv NAME VALUE   --mca NAME VALUE   --prtemca NAME VALUE   --allow-run-as-root",
		Example: "  muster run --local 3 -n 6 hostname\n  muster run -n 1 ./master : -n 7 ./worker",
		Args:    cobra.ArbitraryArgs, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.parse(cmd.Flags(), args); err != nil {
				return err
			}
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			if f.version {
				return printVersion(f.json)
			}
			if err := cmp.Or(f.useRankfile(cmd.Flags().Changed("map-by")), f.complete()); err != nil {
				return err
			}
			if f.dry {
				return f.dryRun(cmd.Context())
			}
			if len(f.spec.Apps[0].Argv) == 0 {
				return arguments(1, 1)(cmd, nil)
			}
			streams := terminalStreams()
			if streams.Label = f.label(); f.spec.Stdin != nil {
				streams.Stdin, streams.Replay = os.Stdin, f.spec.Restarts > 0
			}
			return f.submit(cmd.Context(), f.send, streams)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.IntP("np", "n", 0, "the number of ranks (default one in every slot)")
	flags.StringVar(&f.spec.BindTo, "bind-to", "", "confine each rank to a core, numa, package or hwthread (default none, unless --map-by says)")
	flags.BoolVar(&f.tagOutput, "tag-output", false, "start each line with [JOB,RANK]<stdout>:, as Open MPI does")
	flags.BoolVar(&f.prependRank, "prepend-rank", false, "start each line with [RANK], as Hydra does")
	flags.StringVar(&f.spec.MapBy, "map-by", "slot", place.Mappings+"; add :PE=N for N cores a rank")
	flags.StringVar(&f.rankBy, "rank-by", "", "number the mapped ranks in this `order`: slot, node, core or fill")
	flags.BoolVar(&f.threads, "use-hwthread-cpus", false, "have PE=N count hardware threads, not cores")
	flags.BoolVar(&f.spec.ReportBindings, "report-bindings", false, "say on stderr where each rank is bound")
	flags.BoolVar(&f.spec.Oversubscribe, "oversubscribe", false, "start at once, even with more ranks than free slots")
	flags.IntVar(&f.spec.Restarts, "restarts", 0, "start again up to `N` times when a node is lost")
	flags.StringVar(&f.rankfile, "rankfile", "", "a `file` that names each rank's host and cores, as for Open MPI")
	flags.BoolVar(&f.dry, "dry-run", false, "print where the ranks would go, and start nothing")
	flags.StringVar(&f.spec.OnRankFailure, "on-rank-failure", "abort", "abort, continue without the rank, or respawn it up to --restarts times (3)")
	flags.StringVar(&f.stdin, "stdin", "0", "the `rank` that reads stdin, or none")
	flags.BoolVar(&f.version, "version", false, "print the version, as scripts ask mpirun to")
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

func (f *runFlags) parse(flags *pflag.FlagSet, args []string) error {
	line, err := mpiargs.Parser{
		Native: func(name string) (known, takesValue bool) {
			flag := flags.Lookup(name)
			return flag != nil, flag != nil && flag.NoOptDefVal == ""
		},
		LookupEnv: os.LookupEnv, Mpiexec: f.mpiexec,
	}.Parse(args)
	for _, program := range line.Programs {
		f.spec.Apps = append(f.spec.Apps, client.App(program))
	}
	if err != nil {
		return err
	}
	f.cluster.bareIsOne = line.BareHostIsOne
	return flags.Parse(line.Flags)
}

func (f *runFlags) label() func(proc.Name, bool) string {
	switch {
	case f.tagOutput:
		return func(name proc.Name, stderr bool) string {
			return fmt.Sprintf("[%d,%d]<%s>:", name.Job, name.Rank, map[bool]string{false: "stdout", true: "stderr"}[stderr])
		}
	case f.prependRank:
		return func(name proc.Name, _ bool) string { return fmt.Sprintf("[%d] ", name.Rank) }
	}
	return nil
}

func (f *runFlags) complete() (err error) {
	if f.threads {
		f.spec.MapBy += ":hwtcpus"
	}
	if f.rankBy != "" && len(f.spec.Apps) > 1 {
		return errors.New("--rank-by is not implemented for several programs; use --rankfile")
	} else if f.rankBy != "" {
		f.spec.MapBy += ":rank=" + f.rankBy
	}
	policy, err := place.ParsePolicy(f.spec.MapBy) // before a cluster is started for it
	if err != nil {
		return err
	}
	if _, err := policy.Binding(f.spec.BindTo); err != nil {
		return err
	}
	if f.spec.JobOptions, err = f.jobOptions(); err != nil || f.stdin == "none" {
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
