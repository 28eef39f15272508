package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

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
	api.Events.Handle(mux, q.events)
	api.GetMap.Handle(mux, q.jobMap)
}

func (q queries) all() api.Queries {
	return api.Queries{Status: q.status, Nodes: q.nodes, Jobs: q.jobs, Processes: q.processes, Events: q.events}
}

func (q queries) status(ctx context.Context, _ transport.None) (api.Status, error) {
	status := api.Status{Cluster: q.cluster, AnsweredBy: q.name, Voters: []string{}, HasLog: q.store.HasLog(), Stale: q.syncOrStale(ctx)}
	if status.Behind = q.store.Behind(); status.Stale {
		status.Contact = q.store.SinceContact().Round(time.Millisecond).Seconds()
	}
	q.store.View(func(state *fsm.State) {
		status.Events = state.LastEvent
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
				if votes && node.Trouble == "" {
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
	return view(q.reader, func(state *fsm.State) ([]api.Node, error) { return describeNodes(state, stale), nil })
}

func describeNodes(state *fsm.State, stale bool) (nodes []api.Node) {
	ranks, tasks := map[proc.Vpid]int{}, map[proc.Vpid]int{}
	for job := range state.RunningJobs() {
		for _, part := range job.Run.Parts {
			if part.State == fsm.PartRunning {
				ranks[part.Node] += part.Ranks
			}
		}
		for i := 0; job.Farm != nil && job.Spec.Farm.Ranks == 0 && i < len(job.Farm.Hands); i++ {
			hand := &job.Farm.Hands[i]
			tasks[hand.Node] += min(hand.Width, len(hand.Held))
		}
	}
	for node := range state.Nodes() {
		described := describeNode(state, node, stale)
		described.Ranks, described.Tasks = ranks[node.Vpid], tasks[node.Vpid]
		nodes = append(nodes, described)
	}
	return nodes
}

func condition(node *fsm.Node) string {
	if node.State == fsm.Up && !node.Available() {
		return "draining"
	}
	return node.State.String()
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
	return api.Node{
		Memory: node.Memory, GPUs: append([]string{}, node.GPUs...), Deadline: api.Instant(node.Deadline),
		Name: node.Name, Aliases: append([]string{}, node.Aliases...), Vpid: node.Vpid, State: condition(node), Role: role,
		Slots: node.Slots, CPUs: node.CPUs, Arch: node.Arch, URI: uri.String(), Addr: node.Addr, HTTP: "https://" + node.Addr,
		PID: node.PID, KeeperPID: node.KeeperPID, DataDir: node.DataDir, Version: node.Version, Trouble: node.Trouble, Stale: stale,
	}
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

func (q queries) describeProcess(job *fsm.Job, rank proc.Rank, p fsm.Process, stale bool) api.Process {
	described := api.Process{
		Job: job.ID, Rank: rank, State: p.State.String(), LocalRank: p.LocalRank, NodeRank: p.NodeRank,
		App: p.App, PID: p.PID, Attempt: p.Attempt, ExitCode: p.ExitCode, Stale: stale,
		Attempts: p.Attempts, Started: api.Instant(p.Started), Ended: api.Instant(p.Ended), PeakMemory: p.PeakMemory,
	}
	if job.Farm != nil {
		described.Input = job.Spec.Farm.Tasks.Values(int(rank))
	} else {
		described.Size, described.Apps = job.Size(), len(job.Spec.Apps)
		described.AppSize, described.AppLeader = cmp.Or(job.Spec.Apps[p.App].Ranks, job.Size()), new(job.Spec.Leader(p.App))
	}
	if where, placed := job.Run.Map.Locate(rank); placed {
		described.LocalSize = job.Run.Part(where.Daemon).Ranks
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
