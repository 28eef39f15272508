package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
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
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return f.run(ctx)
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
	note("seed %d, on %d nodes", f.Seed, f.Nodes)
	f.Struck = func(fault chaos.Fault) {
		if fault.Aim == "head" {
			fault.Node += " (head)"
		}
		if !f.json {
			fmt.Printf("%7.2fs  %-27s %-13s write after %7.1f ms, whole after %5.2f s\n", fault.At, fault.What(), fault.Node, 1000*fault.Recovery, fault.Whole)
		}
	}
	report, err := chaos.Run(ctx, f.Config)
	if err != nil {
		return err
	}
	if keep = keep || len(report.Findings) > 0; keep || f.timeline != "" {
		err = saveTimeline(&report, cmp.Or(f.timeline, f.Dir.Path("timeline.html")))
	}
	return cmp.Or(f.verdict(&report), err)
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

func faultCommand(verb, short string, inject func(context.Context, chaos.Target, clusterdir.Contact) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NODE|head", Short: short + ", and print the node's name", Example: "  muster chaos " + verb + " node1", Args: arguments(1, 1)}
	return dirCommand(cmd, func(ctx context.Context, dir clusterdir.Dir, args []string) error {
		target, err := chaos.Open(dir)
		if err != nil {
			return err
		}
		node, err := target.Find(ctx, args[0])
		if err == nil {
			err = inject(ctx, target, node)
		}
		if err == nil {
			_, err = fmt.Println(node.Name)
		}
		return err
	})
}

func faultCommands() []*cobra.Command {
	var only, way string
	kill := faultCommand("kill", "Kill a whole node", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error {
		victim := map[string]chaos.Victim{"": chaos.WholeNode, "daemon": chaos.Daemon, "keeper": chaos.Keeper}[only]
		if victim == 0 {
			return fmt.Errorf("--only takes daemon or keeper, not %q", only)
		}
		return t.Kill(ctx, node, victim)
	})
	kill.Flags().StringVar(&only, "only", "", "kill only its `process`: daemon or keeper")
	partition := faultCommand("partition", "Cut a node off from the others", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error {
		direction := map[string]chaos.Direction{"": chaos.BothWays, "out": chaos.Outward, "in": chaos.Inward}[way]
		if direction == 0 {
			return fmt.Errorf("--one-way takes in or out, not %q", way)
		}
		return t.Partition(ctx, node, direction)
	})
	partition.Flags().StringVar(&way, "one-way", "", "cut only the connections that go this `way`: in or out")
	var whole bool
	pause := faultCommand("pause", "Freeze a node's daemon", func(_ context.Context, t chaos.Target, node clusterdir.Contact) error {
		return t.Pause(node, map[bool]chaos.Victim{false: chaos.Daemon, true: chaos.WholeNode}[whole])
	})
	pause.Flags().BoolVar(&whole, "keeper", false, "freeze its keeper too, so that nothing pauses the node's work")
	return []*cobra.Command{
		kill,
		pause,
		faultCommand("resume", "Thaw a node", func(_ context.Context, t chaos.Target, node clusterdir.Contact) error { return t.Resume(node) }),
		partition,
		faultCommand("heal", "Mend a node's links", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error { return t.Heal(ctx, node) }),
	}
}
