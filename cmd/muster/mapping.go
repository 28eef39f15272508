package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/internal/topology"
	"github.com/muster-hpc/muster/proc"
)

type placedRank struct {
	Rank      proc.Rank `json:"rank"`
	Node      string    `json:"node"`
	LocalRank int       `json:"local_rank"`
}

// dryRun prints where the ranks would go. It contacts no host, so it takes a
// node to be built like this one, with more cores if it is known to have them.
func (f *runFlags) dryRun(ctx context.Context) error {
	request, plans, err := f.cluster.plans(ctx, f.dir)
	if err != nil {
		return err
	}
	policy, err := place.ParsePolicy(f.spec.MapBy)
	if err != nil {
		return err
	}
	policy.Oversubscribe = policy.Oversubscribe || f.spec.Oversubscribe
	names, vpids := make([]string, len(plans)), make(map[string]proc.Vpid, len(plans))
	var nodes []place.Node
	for i, plan := range plans {
		names[i], vpids[plan.Name] = plan.Name, proc.Vpid(i)
		shape := topology.Shape()
		if request.Local == 0 {
			shape.Threads = max(shape.Threads, plan.CPUs, plan.Slots)
			shape.Cores = max(shape.Cores, plan.CPUs, plan.Slots)
		}
		nodes = append(nodes, policy.Offer(place.Node{Vpid: proc.Vpid(i), Slots: cmp.Or(plan.Slots, runtime.NumCPU()), Shape: shape}))
	}
	if request.Local > 0 {
		if request.Allocation, err = f.cluster.named(ctx); err != nil {
			return err
		}
	}
	hosts, err := f.hostsOf(request.Allocation, names, request.Local > 0)
	if err != nil {
		return err
	}
	if hosts != nil {
		all := nodes
		nodes = nil
		for _, host := range hosts {
			vpid, ok := vpids[host.Name]
			if !ok {
				return fmt.Errorf("no node is named %q", host.Name)
			}
			node := all[vpid]
			node.Slots = min(node.Slots, cmp.Or(host.Slots, node.Slots))
			nodes = append(nodes, node)
		}
	}
	ranks, err := place.Ranks(nodes, (&fsm.Spec{Apps: f.spec.Apps}).Ranks(), policy)
	if err != nil {
		return err
	}
	return table[placedRank]{
		header: "RANK\tNODE\tLOCAL_RANK",
		row:    func(r placedRank) []string { return []string{number(r.Rank), r.Node, number(r.LocalRank)} },
	}.print(func(yield func(placedRank, error) bool) {
		for rank := range proc.Rank(ranks.Size()) {
			if where, _ := ranks.Locate(rank); !yield(placedRank{rank, names[where.Daemon], where.LocalRank}, nil) {
				return
			}
		}
	}, f.json)
}

// hostsOf returns the hosts that a parallel job is mapped onto, or nil for all
// the nodes. named restricts the job if restrict is set; else it made the cluster.
func (f *runFlags) hostsOf(named alloc.Allocation, nodes []string, restrict bool) (hosts []client.Host, _ error) {
	sequence := named.Sequence
	if f.rankfile != "" {
		var err error
		if len(named.Nodes) > 0 {
			nodes = alloc.Names(named.Nodes)
		}
		if sequence, f.spec.Slots, err = alloc.ReadRankfile(f.rankfile, nodes); err != nil {
			return nil, err
		}
		if binding, _ := place.ParseBinding(f.spec.BindTo); f.spec.BindTo != "" && binding != place.ToCore && cmp.Or(f.spec.Slots...) != "" {
			return nil, fmt.Errorf("%s binds ranks to cores, so it cannot go with --bind-to %s", f.rankfile, f.spec.BindTo)
		}
		if f.threads && cmp.Or(f.spec.Slots...) != "" {
			return nil, fmt.Errorf("%s binds ranks to cores, so it cannot go with --use-hwthread-cpus", f.rankfile)
		}
	}
	policy, _ := place.ParsePolicy(f.spec.MapBy)
	if policy.By != place.BySeq {
		return restriction(named, restrict), nil
	}
	if policy.Wrap { // one host more than a job may have ranks is enough for it to be refused
		sequence = named.Round(cmp.Or((&fsm.Spec{Apps: f.spec.Apps}).Ranks(), place.MaxRanks+1))
	}
	for _, name := range sequence {
		hosts = append(hosts, client.Host{Name: name})
	}
	return hosts, nil
}

func restriction(named alloc.Allocation, restrict bool) (hosts []client.Host) {
	for i := 0; restrict && i < len(named.Nodes); i++ {
		hosts = append(hosts, client.Host{Name: named.Nodes[i].Name, Slots: named.Nodes[i].Slots})
	}
	return hosts
}

// useRankfile takes PRRTE's way of naming one too, and maps by its lines.
func (f *runFlags) useRankfile(mapByGiven bool) error {
	const prefix = "rankfile:file="
	if mapBy := f.spec.MapBy; len(mapBy) > len(prefix) && strings.EqualFold(mapBy[:len(prefix)], prefix) {
		f.rankfile, mapByGiven = mapBy[len(prefix):], false
	}
	if f.rankfile != "" && mapByGiven {
		return errors.New("a rankfile says where each rank goes, so it cannot go with --map-by")
	} else if f.rankfile != "" {
		f.spec.MapBy = "seq"
	}
	return nil
}
