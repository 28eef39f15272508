package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/proc"
)

func statusCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "status", Short: "Show the head, the voters and how many more losses are survivable",
		Example: "  muster status --via node2",
	}, func(ctx context.Context, in invocation) error {
		status, err := in.Status(ctx)
		if err != nil {
			return err
		}
		if in.json {
			return printJSON(status)
		}
		tolerates := fmt.Sprintf("the loss of %d more", status.Tolerates)
		if status.Tolerates == 0 {
			tolerates = "no loss"
		}
		_, err = fmt.Printf("head     %s\nvoters   %s (tolerates %s)\nnodes    %d of %d up, with %d slots\njobs     %d running, %d pending\nlog      term %d, entry %d on %s\n",
			cmp.Or(status.Head, "none"), strings.Join(status.Voters, ", "), tolerates, status.NodesUp, status.Nodes, status.Slots,
			status.Running, status.Pending, status.Term, status.Index, status.AnsweredBy)
		if status.Stale {
			noteStale()
		}
		return err
	})
}

func nodesCommand() *cobra.Command {
	nodes := table[client.Node]{
		header: "NAME\tVPID\tSTATE\tROLE\tSLOTS\tCPUS\tARCH\tPID\tURI",
		row: func(n client.Node) []string {
			return []string{n.Name, number(n.Vpid), n.State, n.Role, number(n.Slots), number(n.CPUs), n.Arch, number(n.PID), n.URI}
		},
		stale: func(n client.Node) bool { return n.Stale },
	}
	return clientCommand(&cobra.Command{Use: "nodes", Short: "List the nodes", Example: "  muster nodes --json"},
		func(ctx context.Context, in invocation) error { return nodes.print(all(in.Nodes(ctx)), in.json) })
}

func jobsCommand() *cobra.Command {
	jobs := table[client.Job]{
		header: "ID\tNAME\tKIND\tSTATE\tTOTAL\tPENDING\tRUNNING\tDONE\tFAILED\tEXIT\tCOMMAND",
		row: func(j client.Job) []string {
			return []string{
				number(j.ID), j.Name, j.Kind, j.State, number(j.Total), number(j.Pending), number(j.Running), number(j.Done), number(j.Failed),
				optional(j.ExitCode), fmt.Sprintf("%.60s", strings.Join(j.Command, " ")),
			}
		},
		stale: func(j client.Job) bool { return j.Stale },
	}
	return clientCommand(&cobra.Command{Use: "jobs", Short: "List the jobs", Example: "  muster jobs"},
		func(ctx context.Context, in invocation) error { return jobs.print(in.Jobs(ctx), in.json) })
}

var processTable = table[client.Process]{
	header: "PROC\tSTATE\tNODE\tDAEMON\tARCH\tLOCAL_RANK\tNODE_RANK\tAPP\tLOCAL\tPID\tATTEMPT\tEXIT",
	row: func(p client.Process) []string {
		return []string{
			proc.Name{Job: p.Job, Rank: p.Rank}.String(), p.State, p.Node, optional(p.Daemon), p.Arch, number(p.LocalRank), number(p.NodeRank),
			number(p.App), strconv.FormatBool(p.IsLocal), number(p.PID), number(p.Attempt), optional(p.ExitCode),
		}
	},
	stale: func(p client.Process) bool { return p.Stale },
}

func psCommand() *cobra.Command {
	return jobCommand(&cobra.Command{
		Use: "ps JOB", Short: "List a job's processes", Example: "  muster ps 1",
	}, func(ctx context.Context, in invocation, id proc.JobID) error {
		return processTable.print(in.Processes(ctx, id), in.json)
	})
}

func lookupCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "lookup JOB.RANK", Short: "Show where a process is", Args: arguments(1, 1),
		Example: "  muster lookup 1.5 --via node3\n  muster lookup '[[0,1],5]'\n  muster lookup '1.*'",
	}, func(ctx context.Context, in invocation) error {
		name, err := parseTarget(in.args[0])
		if err != nil {
			return err
		}
		if name.Rank == proc.RankWildcard {
			return processTable.print(in.Processes(ctx, name.Job), in.json)
		}
		process, err := in.Lookup(ctx, name)
		if err == nil && in.json {
			return printJSON(process)
		}
		return processTable.print(all([]client.Process{process}, err), false)
	})
}

func fenceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "fence", Short: "Inside a rank, wait for the job's other ranks", Args: arguments(0, 0),
		Example: `  muster run -n 4 sh -c 'muster kv put "at/$MUSTER_RANK" "$MUSTER_NODE"; muster fence; muster kv get at/0'`,
		RunE:    func(cmd *cobra.Command, _ []string) error { return client.Fence(cmd.Context()) },
	}
	new(common).register(cmd) // a rank's fence is always with its own node
	return cmd
}
