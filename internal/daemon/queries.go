package daemon

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// queries answers the questions that any daemon can, with or without a head.
type queries struct {
	reader
	cluster string
}

func (q queries) register(mux *transport.Mux) {
	api.GetStatus.Handle(mux, q.status)
	api.Nodes.Handle(mux, q.nodes)
	api.Jobs.Handle(mux, q.jobs)
	api.Processes.Handle(mux, q.processes)
}

func (q queries) status(ctx context.Context, _ transport.None) (api.Status, error) {
	status := api.Status{Cluster: q.cluster, AnsweredBy: q.name, Voters: []string{}, HasLog: q.store.HasLog(), Stale: q.syncOrStale(ctx)}
	q.store.View(func(state *fsm.State) {
		status.Term, status.Index, status.Launch = state.Term, state.Index, state.Launch
		status.Pending, status.Running = state.Unfinished()
		healthy := 0
		for node := range state.Nodes() {
			status.Nodes++
			votes := slices.Contains(state.Voters, node.Member)
			if votes {
				status.Voters = append(status.Voters, node.Name)
			}
			if node.State == fsm.Up {
				status.NodesUp++
				status.Slots += node.Slots
				if votes {
					healthy++
				}
			}
			if node.Member == state.Head && !status.Stale {
				status.Head = node.Name
			}
		}
		if !status.Stale {
			status.Tolerates = max(healthy-len(state.Voters)/2-1, 0)
		}
	})
	return status, nil
}

func (q queries) nodes(ctx context.Context, _ transport.None) ([]api.Node, error) {
	stale := q.syncOrStale(ctx)
	return view(q.reader, func(state *fsm.State) (nodes []api.Node, _ error) {
		for node := range state.Nodes() {
			nodes = append(nodes, describeNode(state, node, stale))
		}
		return nodes, nil
	})
}

func describeNode(state *fsm.State, node *fsm.Node, stale bool) api.Node {
	role := "replica"
	if node.Member == state.Head && !stale {
		role = "head"
	} else if slices.Contains(state.Voters, node.Member) {
		role = "voter"
	}
	uri := proc.URI{Name: proc.Name{Rank: proc.Rank(node.Vpid)}} // the daemons are job 0
	for _, text := range append([]string{node.Addr}, node.Others...) {
		if addr, err := netip.ParseAddrPort(text); err == nil {
			uri.Addrs = append(uri.Addrs, addr)
		}
	}
	condition := node.State.String()
	if node.State == fsm.Up && !node.Available() {
		condition = "draining"
	}
	return api.Node{
		Memory: node.Memory, GPUs: append([]string{}, node.GPUs...), Deadline: api.Instant(node.Deadline),
		Name: node.Name, Aliases: append([]string{}, node.Aliases...), Vpid: node.Vpid, State: condition, Role: role,
		Slots: node.Slots, CPUs: node.CPUs, Arch: node.Arch, URI: uri.String(), Addr: node.Addr,
		PID: node.PID, KeeperPID: node.KeeperPID, DataDir: node.DataDir, Stale: stale,
	}
}

func (q queries) jobs(ctx context.Context, query api.JobQuery) (api.Page[api.Job], error) {
	stale := q.syncOrStale(ctx)
	return view(q.reader, func(state *fsm.State) (page api.Page[api.Job], err error) {
		if _, err := state.Job(query.From); query.Only && err != nil {
			return page, noteStale(err, stale)
		}
		size := 0
		for job := range state.Jobs(query.From) {
			if page.More = len(page.Items) == pageRows || size > pageBytes; page.More {
				break
			}
			if page.Items = append(page.Items, describeJob(job, stale)); query.Only {
				break
			}
			for _, arg := range job.Spec.Apps[0].Argv {
				size += len(arg)
			}
		}
		return page, nil
	})
}

func describeJob(job *fsm.Job, stale bool) api.Job {
	counts := job.Counts()
	described := api.Job{
		ID: job.ID, Name: job.Spec.Name, Kind: "run", State: job.State.String(), Command: job.Spec.Apps[0].Argv,
		Total: job.Size(), Pending: counts[fsm.Pending], Running: counts[fsm.Running], Done: counts[fsm.Done],
		Failed: counts[fsm.Failed], Cancelled: counts[fsm.Cancelled], Attempt: job.Attempt(), Reason: job.Outcome.Reason,
		Submitted: api.Instant(job.Submitted), Started: api.Instant(job.Started), Ended: api.Instant(job.Ended), Stale: stale,
	}
	if job.Farm != nil {
		described.Kind, described.Skipped = "farm", job.Farm.Skipped
	}
	if job.State.Ended() {
		described.ExitCode = new(job.Outcome.Status)
	}
	return described
}

func (q queries) processes(ctx context.Context, query api.ProcessQuery) (api.Page[api.Process], error) {
	stale := q.syncOrStale(ctx)
	return view(q.reader, func(state *fsm.State) (page api.Page[api.Process], err error) {
		job, err := state.Job(query.From.Job)
		rows := pageRows
		if err == nil && query.Only {
			rows, err = 1, job.CheckRank(query.From.Rank)
		}
		if err != nil {
			return page, noteStale(err, stale)
		}
		end := min(int(query.From.Rank)+rows, job.Size())
		process := state.Processes(job)
		rank := query.From.Rank
		for size := 0; int(rank) < end && size < pageBytes; rank++ {
			described := q.describeProcess(job, rank, process(rank), stale)
			page.Items = append(page.Items, described)
			for _, value := range described.Input {
				size += len(value)
			}
		}
		page.More = !query.Only && int(rank) < job.Size()
		return page, nil
	})
}

func (q queries) describeProcess(job *fsm.Job, rank proc.Rank, p fsm.Process, stale bool) api.Process {
	described := api.Process{
		Job: job.ID, Rank: rank, State: p.State.String(), LocalRank: p.LocalRank, NodeRank: p.NodeRank,
		App: p.App, PID: p.PID, Attempt: p.Attempt, ExitCode: p.ExitCode, Stale: stale,
		Attempts: p.Attempts, Started: api.Instant(p.Started), Ended: api.Instant(p.Ended), PeakMemory: p.PeakMemory,
	}
	if job.Farm != nil {
		described.Input = job.Spec.Farm.Tasks.Values(int(rank))
	}
	if p.Node != nil {
		described.Node, described.Daemon, described.Arch, described.IsLocal = p.Node.Name, new(p.Node.Vpid), p.Node.Arch, p.Node.Name == q.name
	}
	return described
}

func noteStale(err error, stale bool) error {
	if stale {
		return fmt.Errorf("%w (in a stale copy: there is no head)", err)
	}
	return err
}
