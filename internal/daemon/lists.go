package daemon

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// filter is an api.Filter that has been checked against the state.
type filter struct {
	states []string
	node   *fsm.Node
	rows   int
}

func newFilter(state *fsm.State, f api.Filter, only bool) (checked filter, err error) {
	checked = filter{states: f.States, rows: min(cmp.Or(max(f.Limit, 0), pageRows), pageRows)}
	if only {
		checked.rows = 1
	}
	for _, name := range f.States {
		if !slices.Contains(fsm.JobStates, name) {
			return checked, fault.Invalid.Errorf("there is no state %q; use %s", name, strings.Join(fsm.JobStates, ", "))
		}
	}
	if f.Node != "" {
		checked.node, err = fsm.Resolve(f.Node, slices.Collect(state.Nodes()), func(n *fsm.Node) (string, []string) { return n.Name, n.Aliases })
	}
	return checked, err
}

func (f *filter) admits(state fsm.JobState) bool {
	return len(f.states) == 0 || slices.Contains(f.states, state.String())
}

func (f *filter) admitsJob(job *fsm.Job) bool {
	return f.admits(job.State) && (f.node == nil || job.Run.Part(f.node.Vpid) != nil || job.Farm != nil && job.Farm.Hand(f.node.Vpid) != nil)
}

func textSize(texts []string) (size int) {
	for _, text := range texts {
		size += len(text)
	}
	return size
}

func (q queries) jobs(ctx context.Context, query api.JobQuery) (api.Page[api.Job], error) {
	stale := q.syncOrStale(ctx)
	return view(q.reader, func(state *fsm.State) (page api.Page[api.Job], _ error) {
		f, err := newFilter(state, query.Filter, query.Only)
		if query.Only {
			_, err = state.Job(query.From)
		}
		if err != nil {
			return page, noteStale(err, stale)
		}
		size, jobs := 0, state.Jobs
		if query.Newest {
			jobs = state.JobsBack
		}
		for job := range jobs(query.From) {
			if page.Next, page.More = uint64(job.ID), len(page.Items) == f.rows || size > pageBytes; page.More {
				break
			}
			if f.admitsJob(job) {
				page.Items, size = append(page.Items, describeJob(job, stale)), size+textSize(job.Spec.Apps[0].Argv)
			}
		}
		return page, nil
	})
}

func (q queries) processes(ctx context.Context, query api.ProcessQuery) (api.Page[api.Process], error) {
	stale := q.syncOrStale(ctx)
	return view(q.reader, func(state *fsm.State) (page api.Page[api.Process], _ error) {
		job, err := state.Job(query.From.Job)
		if err == nil && query.Only {
			err = job.CheckRank(query.From.Rank)
		}
		f, filterErr := newFilter(state, query.Filter, query.Only)
		if err = cmp.Or(err, filterErr); err != nil {
			return page, noteStale(err, stale)
		}
		process, rank := state.Processes(job), query.From.Rank
		for end, size := min(int(rank)+scanRows, job.Size()), 0; int(rank) < end && len(page.Items) < f.rows && size < pageBytes; rank++ {
			if p := process(rank); f.admits(p.State) && (f.node == nil || f.node == p.Node) {
				described := q.describeProcess(job, rank, p, stale)
				if query.Only {
					described.Details = detail(job, rank, p)
				}
				page.Items, size = append(page.Items, described), size+textSize(described.Input)
			}
		}
		page.Next, page.More = uint64(rank), int(rank) < job.Size()
		return page, nil
	})
}

func (q queries) events(ctx context.Context, query api.EventQuery) (page api.Page[api.Event], err error) {
	if !query.Wait {
		q.syncOrStale(ctx)
	} else if err := q.hold(ctx, func(state *fsm.State) bool { return state.LastEvent >= query.From }); err != nil {
		return page, err
	}
	q.store.View(func(state *fsm.State) {
		events := state.Events(max(query.From, 1) - 1)
		rows := min(cmp.Or(max(query.Limit, 0), pageRows), pageRows, len(events))
		page.Next, page.More = query.From, rows < len(events)
		for _, e := range events[:rows] {
			page.Items = append(page.Items, api.Event{ID: e.ID, Time: api.Instant(e.Time), Kind: string(e.Kind), Node: e.Node, Job: e.Job, Message: e.Message})
			page.Next = e.ID + 1
		}
	})
	return page, nil
}

func (q queries) jobMap(ctx context.Context, id proc.JobID) (api.JobMap, error) {
	stale := q.syncOrStale(ctx)
	return view(q.reader, func(state *fsm.State) (api.JobMap, error) {
		job, err := state.Job(id)
		switch {
		case err != nil:
			return api.JobMap{}, noteStale(err, stale)
		case job.Farm != nil:
			return api.JobMap{}, fault.Invalid.Errorf("job %d is a farm, whose tasks have no fixed map", id)
		case job.Run.Map.IsZero():
			return api.JobMap{}, fault.NotFound.Errorf("job %d has no map, as it has not started", id)
		}
		return api.JobMap{Attempt: job.Attempt(), Map: job.Run.Map, Nodes: describeNodes(state, stale)}, nil
	})
}
