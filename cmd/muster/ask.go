package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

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

var jobTable = table[client.Job]{
	header: "ID\tNAME\tKIND\tSTATE\tTOTAL\tPENDING\tRUNNING\tDONE\tFAILED\tEXIT\tCOMMAND",
	row: func(j client.Job) []string {
		return []string{
			number(j.ID), j.Name, j.Kind, j.State, number(j.Total), number(j.Pending), number(j.Running), number(j.Done), number(j.Failed),
			optional(j.ExitCode), fmt.Sprintf("%.120s", strings.Join(j.Command, " ")),
		}
	},
	stale: func(j client.Job) bool { return j.Stale },
}

func registerFilter(cmd *cobra.Command) *client.Filter {
	var filter client.Filter
	cmd.Flags().StringSliceVar(&filter.States, "state", nil, "only those in these `states`: "+strings.Join(fsm.JobStates, ", "))
	cmd.Flags().StringVar(&filter.Node, "node", "", "only those on this `node`")
	return &filter
}

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "jobs", Short: "List the jobs", Example: "  muster jobs --state running,pending"}
	filter := registerFilter(cmd)
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		return jobTable.print(in.JobsWhere(ctx, *filter), in.json)
	})
}

var taskTable = table[client.Process]{
	header: "TASK\tSTATE\tNODE\tPID\tATTEMPTS\tEXIT\tTIME\tPEAK_MIB\tINPUT",
	row: func(p client.Process) []string {
		took := ""
		if p.Started != 0 {
			took = time.Duration(cmp.Or(int64(p.Ended), time.Now().UnixNano()) - int64(p.Started)).Round(time.Millisecond).String()
		}
		return []string{
			proc.Name{Job: p.Job, Rank: p.Rank}.String(), p.State, p.Node, known(p.PID), number(p.Attempts), optional(p.ExitCode),
			took, known(int(p.PeakMemory >> 20)), fmt.Sprintf("%.120s", strings.Join(p.Input, ",")),
		}
	},
	stale: func(p client.Process) bool { return p.Stale },
}

// known shows a number for which 0 stands for none.
func known(n int) string {
	if n == 0 {
		return ""
	}
	return number(n)
}

// ranksOrTasks shows a farm's processes as tasks, once the first row tells that they are.
var ranksOrTasks = table[client.Process]{
	header: processTable.header,
	instead: func(p client.Process) table[client.Process] {
		if p.Input != nil {
			return taskTable
		}
		return processTable
	},
}

var processTable = table[client.Process]{
	header: "PROC\tSTATE\tNODE\tPID\tEXIT\tATTEMPT\tLOCAL_RANK\tNODE_RANK\tAPP\tDAEMON\tLOCAL\tARCH",
	row: func(p client.Process) []string {
		return []string{
			proc.Name{Job: p.Job, Rank: p.Rank}.String(), p.State, p.Node, known(p.PID), optional(p.ExitCode), number(p.Attempt),
			number(p.LocalRank), number(p.NodeRank), number(p.App), optional(p.Daemon), strconv.FormatBool(p.IsLocal), p.Arch,
		}
	},
	stale: func(p client.Process) bool { return p.Stale },
}

func psCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ps JOB", Short: "List a job's ranks or tasks", Example: "  muster ps 1 --state failed"}
	filter := registerFilter(cmd)
	return jobCommand(cmd, func(ctx context.Context, in invocation, id proc.JobID) error {
		return ranksOrTasks.print(in.ProcessesWhere(ctx, id, *filter), in.json)
	})
}

func lookupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "lookup JOB.RANK", Short: "Show where a process is", Args: arguments(1, 1),
		Long:    "Show where a process is. For one rank, --json adds its CPUs, temporary directories, local peers and its job's programs.",
		Example: "  muster lookup 1.5 --via node3\n  muster lookup '[[0,1],5]'\n  muster lookup '1.*'\n  muster lookup 1.5 --peer 1.4",
	}
	peer := cmd.Flags().String("peer", "", "show instead what it shares with this `process`: its node, package, NUMA domain or core")
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		name, err := parseTarget(in.args[0])
		if err != nil {
			return err
		}
		if *peer != "" {
			return printLocality(ctx, in, name, *peer)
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

func printLocality(ctx context.Context, in invocation, name proc.Name, peerName string) error {
	other, err := parseTarget(peerName)
	if err != nil {
		return err
	}
	var pair [2]client.Process
	for i, name := range []proc.Name{name, other} {
		if name.Rank == proc.RankWildcard {
			return errors.New("--peer compares two processes, each named as JOB.RANK")
		}
		if pair[i], err = in.Lookup(ctx, name); err != nil {
			return err
		}
		if pair[i].PID == 0 {
			return fault.NotFound.Errorf("%v has not started", name)
		}
	}
	shared := pair[0].Locality(pair[1])
	if in.json {
		return printJSON(shared)
	}
	return table[proc.Locality]{
		header: "NODE\tPACKAGE\tNUMA\tCORE",
		row:    func(l proc.Locality) []string { return strings.Fields(fmt.Sprint(l.Node, l.Package, l.NUMA, l.Core)) },
	}.print(all([]proc.Locality{shared}, nil), false)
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
