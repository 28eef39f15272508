package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/proc"
)

// common holds the flags that every command takes.
type common struct {
	dir  string
	via  string
	json bool
}

func (c *common) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&c.dir, "dir", "", "the cluster `directory` (default $MUSTER_DIR, else one under $XDG_STATE_HOME/muster)")
	flags.StringVar(&c.via, "via", "", "ask this `node`'s daemon and no other")
	flags.BoolVar(&c.json, "json", false, "print JSON")
}

// invocation is what a command that talks to a running cluster works with.
type invocation struct {
	*client.Client
	common
	args []string
}

// clientCommand completes cmd so that it connects to the cluster and calls run.
func clientCommand(cmd *cobra.Command, run func(context.Context, invocation) error) *cobra.Command {
	var flags common
	flags.register(cmd)
	if cmd.Args == nil {
		cmd.Args = arguments(0, 0)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := client.Dial(cmd.Context(), client.Config{Dir: flags.dir, Via: flags.via})
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), invocation{c, flags, args})
	}
	return cmd
}

// jobCommand is clientCommand for a command whose one argument is a job.
func jobCommand(cmd *cobra.Command, run func(context.Context, invocation, proc.JobID) error) *cobra.Command {
	cmd.Args = arguments(1, 1)
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		id, err := proc.ParseJobID(in.args[0])
		if err != nil {
			return err
		}
		return run(ctx, in, id)
	})
}

// dirCommand completes cmd so that it calls run with the cluster directory, until it is interrupted.
func dirCommand(cmd *cobra.Command, run func(context.Context, clusterdir.Dir, []string) error) *cobra.Command {
	var flags common
	flags.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := clusterdir.Find(flags.dir)
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		return run(ctx, dir, args)
	}
	return cmd
}

// wantsJSON is for a dirCommand that has a result.
func wantsJSON(cmd *cobra.Command) bool { return cmd.Flag("json").Value.String() == "true" }

// arguments accepts from least to most arguments, and otherwise shows the usage.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// parseTarget reads JOB or JOB.RANK, in either spelling. JOB alone has the wildcard rank.
func parseTarget(text string) (name proc.Name, err error) {
	if strings.Contains(text, ".") || strings.HasPrefix(text, "[[") {
		name, err = proc.ParseName(text)
	} else {
		name.Rank = proc.RankWildcard
		name.Job, err = proc.ParseJobID(text)
	}
	if err == nil && (!name.Valid() || name.Job == proc.JobWildcard) {
		err = fmt.Errorf("%q does not name a job or a process of one", text)
	}
	return name, err
}
