package daemon

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// ranks answers the calls made on behalf of ranks.
type ranks struct{ streams }

func (r ranks) register(mux *transport.Mux) {
	awaited(r.reader, mux, api.AwaitKey, func(state *fsm.State, key string) (*fsm.Item, error) {
		if item, err := state.Get(fsm.Scope{}, key); err == nil {
			return &item, nil
		}
		return nil, nil
	})
	awaited(r.reader, mux, api.AwaitRun, startedRun)
	awaited(r.reader, mux, api.AwaitSpawned, spawnedRun)
	awaited(r.reader, mux, api.AwaitMeeting, meet)
	awaited(r.reader, mux, api.AwaitLoss, func(state *fsm.State, q api.LossQuery) (*[]proc.Rank, error) {
		job, err := state.LiveRun(q.Run)
		if err != nil || len(job.Run.Lost) <= q.Seen {
			return nil, err
		}
		return new(job.Run.Lost[max(q.Seen, 0):]), nil
	})
	routed(r.streams, mux, api.Export, func(e keeper.Exporting) proc.Vpid { return e.Node },
		func(ctx context.Context, e keeper.Exporting) ([]byte, error) {
			return keeper.Export.Call(ctx, r.keeper, e)
		}, nil)
}

// awaited answers a method once look finds something, or with nil after a while.
func awaited[Request, Reply any](r reader, mux *transport.Mux, method transport.Method[Request, *Reply], look func(*fsm.State, Request) (*Reply, error)) {
	method.Handle(mux, func(ctx context.Context, request Request) (reply *Reply, err error) {
		if err := r.sync(ctx); err != nil {
			return nil, err
		}
		outage := r.hold(ctx, func(state *fsm.State) bool {
			reply, err = look(state, request)
			return reply != nil || err != nil
		})
		return reply, cmp.Or(err, outage)
	})
}

func startedRun(state *fsm.State, run fsm.RunID) (*keeper.Launching, error) {
	job, err := state.Job(run.Job)
	switch {
	case err != nil:
		return nil, err
	case job.Attempt() == run.Attempt && job.Run.Since != 0:
		return new(launching(state, job)), nil
	case job.Attempt() == run.Attempt && job.State == fsm.Pending:
		return nil, nil
	}
	return nil, fault.NotFound.Errorf("job %d is not running", run.Job)
}

// spawnedRun is startedRun once every node has started its ranks.
func spawnedRun(state *fsm.State, run fsm.RunID) (*keeper.Launching, error) {
	job, err := state.Job(run.Job)
	switch {
	case err != nil:
		return nil, err
	case job.Outcome.Cause != fsm.NoCause:
		return nil, fault.Other.Errorf("%s", cmp.Or(job.Outcome.Reason, "the new job was stopped"))
	case slices.ContainsFunc(job.Run.Parts, func(p fsm.Part) bool { return len(p.PIDs) < p.Ranks }):
		return nil, nil
	}
	return startedRun(state, run)
}

// launching describes a job's current attempt, for any node.
func launching(state *fsm.State, job *fsm.Job) keeper.Launching {
	launch := keeper.Launching{Run: fsm.RunID{Job: job.ID, Attempt: job.Attempt()}, Spec: job.Spec, Map: job.Run.Map, Universe: job.Run.Universe}
	for _, part := range job.Run.Parts {
		launch.Nodes = append(launch.Nodes, pmix.Node{Vpid: part.Node, Name: state.Node(part.Node).Name, NodeRank: part.NodeRank})
	}
	return launch
}

// meet returns a meeting's result once all its nodes have come, and an error if one never will.
func meet(state *fsm.State, meeting keeper.Meeting) (*pmix.Gathered, error) {
	living, err := livingMembers(state, meeting.Members)
	if err != nil {
		return nil, err
	}
	var items []fsm.Item
	first, _ := state.Job(meeting.Members[0].Run.Job)
	for _, node := range slices.Sorted(maps.Keys(living)) {
		if item, err := state.Get(meeting.Scope, meeting.Prefix+strconv.Itoa(int(node))); err == nil {
			items = append(items, item)
		} else if !living[node] && first.Spec.OnRankFailure != fsm.Abort {
			delete(living, node)
		} else if !living[node] {
			return nil, fault.Other.Errorf("the members on %s have gone", state.Node(node).Name)
		}
	}
	if len(items) < len(living) {
		return nil, nil
	}
	gathered := new(pmix.Gathered)
	for _, item := range items {
		gathered.Data, gathered.ID = append(gathered.Data, item.Value.Data...), max(gathered.ID, item.Revision)
	}
	return gathered, nil
}

// livingMembers says for each node that has members whether any of them is yet to end.
func livingMembers(state *fsm.State, members []fsm.RankID) (map[proc.Vpid]bool, error) {
	living := map[proc.Vpid]bool{}
	for _, member := range members {
		job, err := state.Job(member.Run.Job)
		if err != nil || job.Attempt() != member.Run.Attempt {
			return nil, fault.NotFound.Errorf("job %d is not running", member.Run.Job)
		}
		if member.Rank == proc.RankWildcard {
			for _, part := range job.Run.Parts {
				living[part.Node] = living[part.Node] || part.State == fsm.PartRunning
			}
		} else if where, ok := job.Run.Map.Locate(member.Rank); ok {
			living[where.Daemon] = living[where.Daemon] || !state.Processes(job)(member.Rank).State.Ended()
		} else {
			return nil, fault.NotFound.Errorf("job %d has no rank %d", job.ID, member.Rank)
		}
	}
	return living, nil
}
