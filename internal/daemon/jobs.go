package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/transport"
)

// jobs answers the calls of a client that submits a job and waits for it.
type jobs struct{ reader }

func (j jobs) register(mux *transport.Mux) {
	api.Fit.Handle(mux, j.fit)
	api.AwaitJob.Handle(mux, j.await)
}

// fit trusts the local state to say yes, since the head checks again, but not to say no.
func (j jobs) fit(ctx context.Context, q api.FitQuery) (api.Fitting, error) {
	try := func(state *fsm.State) (api.Fitting, error) { return fit(state, q) }
	if fitting, err := view(j.reader, try); err == nil {
		return fitting, nil
	}
	if err := j.sync(ctx); err != nil {
		return api.Fitting{}, err
	}
	return view(j.reader, try)
}

func fit(state *fsm.State, q api.FitQuery) (fitting api.Fitting, err error) {
	if len(q.Hosts) > 0 {
		if q.Spec.Hosts, err = resolveHosts(state, q.Hosts, q.Spec.Policy.By != place.BySeq); err != nil {
			return fitting, err
		}
	}
	fitting.Hosts = q.Spec.Hosts
	if farm := q.Spec.Farm; farm != nil && farm.Ranks == 0 {
		return fitting, fitTask(state, &q.Spec)
	} else if farm != nil {
		q.Spec.Apps = []fsm.App{{Ranks: farm.Ranks}}
	}
	if fitting.Map, err = place.Ranks(state.Eligible(&q.Spec), q.Spec.Ranks(), q.Spec.Policy); err != nil {
		return fitting, fault.Invalid.Errorf("%v", err)
	}
	return fitting, nil
}

// fitTask refuses a farm whose tasks no node could hold. Drained nodes count, as they may be resumed.
func fitTask(state *fsm.State, spec *fsm.Spec) error {
	needs, most := spec.Farm.Needs, fsm.Resources{}
	for node := range state.Nodes() {
		allowed := len(spec.Hosts) == 0 || slices.ContainsFunc(spec.Hosts, func(h fsm.Host) bool { return h.Node == node.Vpid })
		if has := node.Capacity(); allowed && node.State.Present() {
			if needs.FitIn(has) > 0 {
				return nil
			}
			most = fsm.Resources{CPUs: max(most.CPUs, has.CPUs), Memory: max(most.Memory, has.Memory), GPUs: max(most.GPUs, has.GPUs)}
		}
	}
	return fault.Invalid.Errorf("cannot fit: each task needs %s, and no node has that; the most on any node is %s", describeResources(needs), describeResources(most))
}

func describeResources(r fsm.Resources) string {
	return fmt.Sprintf("%d CPUs, %d MiB and %d GPUs", r.CPUs, r.Memory>>20, r.GPUs)
}

// resolveHosts turns names into vpids. If merge is set, a node that is named
// twice, perhaps by an alias, is listed once with the sum of its slots.
func resolveHosts(state *fsm.State, named []api.Host, merge bool) (hosts []fsm.Host, _ error) {
	nodes := slices.Collect(state.Nodes())
	byName := make(map[string]*fsm.Node, len(nodes))
	for _, node := range nodes {
		byName[node.Name] = node
	}
	places := map[*fsm.Node]int{}
	for _, host := range named {
		node := byName[host.Name]
		if node == nil {
			var err error
			if node, err = fsm.Resolve(host.Name, nodes, func(n *fsm.Node) (string, []string) { return n.Name, n.Aliases }); err != nil {
				return nil, err
			}
		}
		if i, repeated := places[node]; repeated && merge {
			hosts[i].Slots = cmp.Or(hosts[i].Slots, node.Slots) + cmp.Or(host.Slots, node.Slots)
			continue
		}
		places[node] = len(hosts)
		hosts = append(hosts, fsm.Host{Node: node.Vpid, Slots: host.Slots})
	}
	return hosts, nil
}

func (j jobs) await(ctx context.Context, q api.ProgressQuery) (progress api.Progress, err error) {
	if q.After == 0 {
		if err := j.sync(ctx); err != nil {
			return progress, err
		}
	}
	progress.Changed = q.After
	outage := j.hold(ctx, func(state *fsm.State) bool {
		if state.Index < q.After { // the client has been with a daemon that is further on
			return false
		}
		var job *fsm.Job
		if job, err = state.Job(q.Job); err == nil && job.Changed > q.After {
			progress = progressOf(job)
		}
		return err != nil || progress.Changed > q.After
	})
	return progress, cmp.Or(err, outage)
}

func progressOf(job *fsm.Job) api.Progress {
	progress := api.Progress{Changed: job.Changed, Job: describeJob(job, false), Attempts: job.Attempts(), Since: job.Run.Since, Spawned: job.Spawned}
	if job.Farm != nil {
		progress.RetriedAt = job.Farm.RetriedAt
	}
	if rank := job.Spec.Stdin; rank != nil {
		if where, ok := job.Run.Map.Locate(*rank); ok {
			progress.Stdin = &where.Daemon
		}
	}
	return progress
}
