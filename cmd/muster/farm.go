package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/proc"
)

type farmFlags struct {
	submitFlags
	outputFlags
	spec                       client.FarmSpec
	array, each, csv, commands string
	allRows                    bool
}

func farmCommand() *cobra.Command {
	var f farmFlags
	cmd := &cobra.Command{
		Use: "farm (--array RANGES | --each FILE | --csv FILE) [flags] -- CMD {}...", DisableFlagsInUseLine: true,
		Short: "Run a command once for each input",
		Long: "Run a command once for each input. {} is the array value or the line, {name} a CSV column and {#} the task's\n" +
			"place from 0. No shell sees them. With --commands FILE instead, each line is run by /bin/sh. FILE may be -.",
		Example: "  muster farm --local 3 --array 1-100 -- echo task {}\n" +
			"  muster farm --dir campaign --name sweep --csv cases.csv --output 'out/{id}.txt' -- ./sim {size} {seed}",
		Args: arguments(0, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(cmd, args); err != nil {
				return err
			}
			return f.submit(cmd.Context(), func(ctx context.Context, s session) (proc.JobID, error) {
				f.spec.Hosts = restriction(s.named, s.restrict)
				return s.SubmitFarm(ctx, f.spec)
			}, f.streams())
		},
	}
	f.submitFlags.register(cmd)
	f.outputFlags.register(cmd)
	flags := cmd.Flags()
	flags.Lookup("name").Usage = "skip the tasks that farms of this `name` have done, and take the place of one that is unfinished"
	flags.Lookup("timeout").Usage = "each task's time limit"
	flags.BoolVar(&f.spec.IgnoreDir, "ignore-cwd", false, "resume the --name although it last ran in another working directory")
	flags.StringVar(&f.array, "array", "", "a task for each number in `RANGES`, such as 1-100:5,200")
	flags.StringVar(&f.each, "each", "", "a task for each line of `FILE`")
	flags.StringVar(&f.csv, "csv", "", "a task for each row of `FILE` below its header")
	flags.BoolVar(&f.allRows, "all-rows", false, "with --csv, also run a row that looks like units or totals")
	flags.StringVar(&f.commands, "commands", "", "a shell command on each line of `FILE`")
	flags.StringVar(&f.spec.Output, "output", "", "write each task's stdout to a `file` such as 'out/{}.txt'")
	flags.IntVar(&f.spec.CPUs, "cpus", 1, "the CPUs that each task needs")
	flags.Var((*size)(&f.spec.Memory), "mem", "the memory that each task needs, such as 500M or 4G")
	flags.IntVar(&f.spec.GPUs, "gpus", 0, "the GPUs that each task needs")
	flags.IntVar(&f.spec.Ranks, "ranks", 0, "make each task an MPI job of `N` ranks")
	flags.IntVar(&f.spec.MaxRunning, "max-running", 0, "run at most `N` tasks at once")
	flags.IntVar(&f.spec.Priority, "priority", 0, "farms with a higher priority go first")
	flags.IntVar(&f.spec.Retries, "retries", 0, "run a task that fails up to `N` more times")
	flags.IntVar(&f.spec.MaxFails, "max-fails", 0, "stop once `N` tasks have failed")
	flags.Uint8Var(&f.spec.MaxNodeLosses, "max-node-losses", client.DefaultMaxNodeLosses, "fail a task once `N` nodes have been lost under it")
	return cmd
}

func (f *farmFlags) complete(cmd *cobra.Command, args []string) (err error) {
	given := 0
	for _, name := range []string{"array", "each", "csv", "commands"} {
		if cmd.Flags().Changed(name) {
			given++
		}
	}
	for _, name := range []string{"cpus", "ranks", "max-running", "max-fails", "max-node-losses"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && (flag.Value.String() == "0" || flag.Value.String()[0] == '-') {
			return fmt.Errorf("--%s must be at least 1", name)
		}
	}
	switch shell := cmd.Flags().Changed("commands"); {
	case given != 1:
		return errors.New("a farm needs exactly one of --array, --each, --csv and --commands, before its command")
	case shell && len(args) > 0:
		return errors.New("--commands takes its commands from the file, so none may follow")
	case !shell && len(args) == 0:
		return errors.New("a farm needs a command, as in: muster farm --array 1-10 -- echo {}")
	case f.allRows && !cmd.Flags().Changed("csv"):
		return errors.New("--all-rows goes only with --csv")
	case f.allRows:
		f.spec.Tasks, err = readTasks(f.csv, client.WholeCSV)
	case cmd.Flags().Changed("array"):
		f.spec.Tasks, err = client.Array(f.array)
	case cmd.Flags().Changed("csv"):
		f.spec.Tasks, err = readTasks(f.csv, client.CSV)
	default:
		f.spec.Tasks, err = readTasks(f.each+f.commands, client.Lines)
	}
	if err != nil {
		return err
	}
	if f.spec.JobOptions, err = f.jobOptions(); err != nil {
		return err
	}
	f.spec.Command, f.spec.EnvChanged = args, noteChangedEnv
	return f.spec.Check()
}

func noteChangedEnv(names []string) {
	if names = slices.DeleteFunc(names, keeper.Incidental); len(names) == 0 {
		return
	}
	if most := 8; len(names) > most {
		names = append(names[:most], fmt.Sprint(len(names)-most, " more"))
	}
	note("the environment has changed since this name last ran: %s. Only the remaining tasks get the new one; "+
		"to run them all with it, choose another --name", strings.Join(names, ", "))
}

func readTasks(path string, read func(io.Reader, string) (client.Tasks, error)) (client.Tasks, error) {
	if path == "-" {
		return read(os.Stdin, "stdin")
	}
	file, err := os.Open(path)
	if err != nil {
		return client.Tasks{}, err
	}
	defer file.Close()
	return read(file, path)
}

// outputFlags says how a farm's output is shown.
type outputFlags struct{ keepOrder, tag bool }

func (f *outputFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.keepOrder, "keep-order", false, "print tasks' output in their order, not as they finish")
	f.registerTag(cmd)
}

func (f *outputFlags) registerTag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.tag, "tag", false, "start each line of a task with its input and a tab")
}

func (f *outputFlags) streams() client.Streams {
	streams := terminalStreams()
	streams.KeepOrder, streams.Tag = f.keepOrder, f.tag
	return streams
}

func retryCommand() *cobra.Command {
	var output outputFlags
	cmd := &cobra.Command{Use: "retry JOB", Short: "Run again what failed, was cancelled or lost its output", Example: "  muster retry 3"}
	output.register(cmd)
	detach := cmd.Flags().Bool("detach", false, "return at once")
	return jobCommand(cmd, func(ctx context.Context, in invocation, id proc.JobID) error {
		interrupts := catchInterrupts()
		if err := in.Retry(ctx, id); err != nil || *detach {
			return err
		}
		return attach(ctx, session{Client: in.Client, dirFlag: in.dir}, id, output.streams(), interrupts)
	})
}

func whyCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "why JOB[.RANK]", Short: "Say why something waits, ran again or failed", Example: "  muster why 3.17", Args: arguments(1, 1),
	}, func(ctx context.Context, in invocation) error {
		name, err := parseTarget(in.args[0])
		if err != nil {
			return err
		}
		return table[string]{row: func(line string) []string { return []string{line} }}.print(all(in.Why(ctx, name)), in.json)
	})
}

func pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prune [JOB...]", Short: "Forget jobs that have ended, with their keys and output", Args: arguments(0, math.MaxInt),
		Long:    "Forget the jobs named, or all that have ended, with their keys and output. A farm's name forgets what it had done.",
		Example: "  muster prune --older-than 72h",
	}
	var age time.Duration
	cmd.Flags().Var(&duration{value: &age}, "older-than", "only those that ended at least this long ago")
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		if age > 0 && len(in.args) > 0 {
			return errors.New("give jobs or --older-than, not both")
		}
		ids := make([]proc.JobID, len(in.args))
		for i, arg := range in.args {
			var err error
			if ids[i], err = proc.ParseJobID(arg); err != nil {
				return err
			}
		}
		pruned, err := in.Prune(ctx, age, ids...)
		if err == nil && in.json {
			return printJSON(map[string]int{"pruned": pruned})
		} else if err == nil {
			note("pruned %s", count(pruned, "job", "jobs"))
		}
		return err
	})
}

// runTaskCommand is the process of a task that has several ranks.
func runTaskCommand() *cobra.Command {
	return &cobra.Command{
		Use: node.TaskCommand + " RUN CMD...", Hidden: true, DisableFlagParsing: true, Args: arguments(2, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			var run keeper.TaskRun
			if err := json.Unmarshal([]byte(args[0]), &run); err != nil {
				return err
			}
			c, err := client.Dial(cmd.Context(), client.Config{})
			if err != nil {
				return err
			}
			defer c.Close()
			id, err := c.Submit(cmd.Context(), client.RunSpec{
				JobOptions: client.JobOptions{Timeout: run.Timeout, Grace: run.Grace},
				Apps:       []client.App{{Argv: args[1:], Ranks: run.Ranks}}, Parent: &run.Parent,
			})
			if err != nil {
				return err
			}
			job, err := c.Attach(cmd.Context(), id, client.Streams{Stdout: os.Stdout, Stderr: os.Stderr})
			if job.ExitCode != nil && job.Reason != "" {
				return exitError{cmp.Or(*job.ExitCode, fsm.StatusFailed), job.Reason}
			}
			return err
		},
	}
}
