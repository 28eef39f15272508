package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
)

const (
	completionTime = 2 * time.Second
	maxCompletions = 1000
)

// addCompletions teaches the shell the arguments and flags that are jobs or
// nodes, going by the word for them in each command's usage.
func addCompletions(cmd *cobra.Command) {
	switch _, usage, _ := strings.Cut(cmd.Use, " "); {
	case strings.HasPrefix(usage, "JOB") || strings.HasPrefix(usage, "[JOB"):
		cmd.ValidArgsFunction = fromCluster(jobIDs)
	case usage == "NODE...":
		cmd.ValidArgsFunction = fromCluster(nodeNames)
	}
	for name, complete := range map[string]cobra.CompletionFunc{
		"via": fromCluster(nodeNames), "node": fromCluster(nodeNames), "host": fromCluster(nodeNames), "job": fromCluster(jobIDs),
		"state": cobra.FixedCompletions(fsm.JobStates, cobra.ShellCompDirectiveNoFileComp),
	} {
		if cmd.Flags().Lookup(name) != nil {
			_ = cmd.RegisterFlagCompletionFunc(name, complete) // it fails only if called twice
		}
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

// fromCluster offers nothing, rather than an error, if there is no cluster.
func fromCluster(list func(context.Context, *client.Client) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (choices []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(context.Background(), completionTime)
		defer cancel()
		dir, _ := cmd.Flags().GetString("dir")
		if c, err := client.Dial(ctx, client.Config{Dir: dir}); err == nil {
			defer c.Close()
			choices = list(ctx, c)
		}
		return choices[max(len(choices)-maxCompletions, 0):], cobra.ShellCompDirectiveNoFileComp
	}
}

func jobIDs(ctx context.Context, c *client.Client) (ids []string) {
	for job, err := range c.Jobs(ctx) {
		if err == nil {
			ids = append(ids, fmt.Sprintf("%d\t%s %.40s", job.ID, job.State, printable(cmp.Or(job.Name, strings.Join(job.Command, " ")))))
		}
	}
	return ids
}

func nodeNames(ctx context.Context, c *client.Client) (names []string) {
	nodes, _ := c.Nodes(ctx)
	for _, node := range nodes {
		names = append(names, node.Name+"\t"+node.State)
	}
	return names
}
