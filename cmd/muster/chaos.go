package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/chaos"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/disk"
)

type chaosFlags struct {
	chaos.Config
	dir, timeline string
	json          bool
}

func chaosCommand() *cobra.Command {
	f := chaosFlags{Config: chaos.Config{Duration: 30 * time.Second, NodeTimeout: 3 * time.Second}}
	cmd := &cobra.Command{
		Use: "chaos [flags] [-- CMD...]", Short: "Break a new local cluster under load, and audit its guarantees", DisableFlagsInUseLine: true,
		Long: "Start a local cluster, and kill, wipe, freeze and cut off its nodes under key-value clients, farms and fences, or\n" +
			"under CMD. Then audit the guarantees, and exit with 1 on any finding. The subcommands inject one fault into a\n" +
			"local cluster that is running.",
		Example: "  muster chaos --seed 7 --duration 1m --timeline chaos.html\n  muster chaos kill head", Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("there is no fault %q; a command of your own goes after --", args[0])
			} else if len(args) > 0 {
				f.Command = args
			}
			if !cmd.Flags().Changed("seed") {
				f.Seed = rand.Uint64N(1e9)
			}
			return f.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&f.Nodes, "local", 5, "the number of `nodes`, at least 3")
	flags.Uint64Var(&f.Seed, "seed", 0, "repeat the schedule of this `seed` (default a new one)")
	flags.Var(&duration{value: &f.Duration}, "duration", "how long to inject faults for")
	flags.IntVar(&f.Count, "count", 0, "inject this `number` of faults, however long that takes")
	cmd.MarkFlagsMutuallyExclusive("count", "duration")
	flags.StringSliceVar(&f.Kinds, "faults", nil, "inject only these `kinds`, of "+strings.Join(chaos.Kinds(), ", "))
	flags.Var(&duration{&f.NodeTimeout, boot.MinNodeTimeout}, "node-timeout", "how long a node may be silent before it is lost")
	flags.StringVar(&f.dir, "dir", "", "a new `directory` for the cluster (default a temporary one, kept if there are findings)")
	flags.StringVar(&f.timeline, "timeline", "", "write the timeline to this HTML `file` (default timeline.html in the directory)")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	cmd.AddCommand(faultCommands()...)
	return cmd
}

func (f *chaosFlags) run(ctx context.Context) (err error) {
	if f.Nodes < 3 || f.Nodes > boot.MaxLocal {
		return fmt.Errorf("--local takes 3 to %d nodes here, since fewer survive no loss", boot.MaxLocal)
	}
	if f.Count < 0 {
		return errors.New("--count cannot be negative")
	}
	keep := f.dir != ""
	if !keep {
		if f.dir, err = temporaryDir(false); err != nil {
			return err
		}
		defer func() {
			if !keep {
				_ = disk.RemoveTree(f.dir)
			}
		}()
	}
	if f.Dir, err = clusterdir.Find(f.dir); err != nil {
		return err
	}
	if err := f.Check(); err != nil {
		return err
	}
	if err := f.tryTimeline(); err != nil {
		return err
	}
	note("seed %d, on %d nodes", f.Seed, f.Nodes)
	report, err := f.runUntilInterrupted(ctx)
	if err != nil {
		return err
	}
	if keep = keep || len(report.Findings) > 0; keep || f.timeline != "" {
		err = saveTimeline(&report, cmp.Or(f.timeline, f.Dir.Path("timeline.html")))
	}
	return cmp.Or(f.verdict(&report), err)
}

// runUntilInterrupted also catches a hangup and a closed pipe, which would else leave nodes frozen.
func (f *chaosFlags) runUntilInterrupted(ctx context.Context) (chaos.Report, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	interrupt := func(sig syscall.Signal) {
		stop(exitError{128 + int(sig), "interrupted, so there is no audit"})
	}
	signals := catchInterrupts()
	go func() { interrupt((<-signals).(syscall.Signal)) }()
	f.Struck = func(fault chaos.Fault) {
		if !f.json && errors.Is(printFault(fault), syscall.EPIPE) {
			interrupt(syscall.SIGPIPE)
		}
	}
	report, err := chaos.Run(ctx, f.Config)
	return report, cmp.Or(context.Cause(ctx), err)
}

func printFault(fault chaos.Fault) error {
	if fault.Aim == "head" {
		fault.Node += " (head)"
	}
	_, err := fmt.Printf("%7.2fs  %-27s %-13s write after %7.1f ms, whole after %5.2f s\n", fault.At, fault.What(), fault.Node, 1000*fault.Recovery, fault.Whole)
	return err
}

// tryTimeline finds out before a long run that its timeline could not be written. It leaves no new file.
func (f *chaosFlags) tryTimeline() error {
	if err := os.MkdirAll(string(f.Dir), 0o700); err != nil || f.timeline == "" { // it may be meant to go there
		return err
	}
	_, missing := os.Lstat(f.timeline)
	file, err := os.OpenFile(f.timeline, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return fmt.Errorf("--timeline: %w", err)
	}
	if err = file.Close(); missing != nil {
		return cmp.Or(err, os.Remove(f.timeline))
	}
	return err
}

func saveTimeline(report *chaos.Report, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	note("the timeline is in %s", path)
	return errors.Join(report.WriteTimeline(file), file.Close())
}

func (f *chaosFlags) verdict(report *chaos.Report) (err error) {
	if f.json {
		err = printJSON(report)
	} else {
		for _, finding := range report.Findings {
			fmt.Println("finding:", printable(finding))
		}
		_, err = fmt.Printf("%s in %s, %d key-value operations and %s; repeat with --seed %d\n", count(len(report.Findings), "finding", "findings"),
			count(len(report.Faults), "fault", "faults"), report.Operations, count(report.Jobs, "job", "jobs"), report.Seed)
	}
	if len(report.Findings) > 0 {
		return exitError{fsm.StatusFailed, "the audit failed; the cluster's files are in " + string(f.Dir)}
	}
	return err
}
