package head

import (
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

// start starts the parallel jobs that fit, in order. It waits while any node is
// in doubt, so that a map does not depend on who reconnected first.
func (b *board) start() (ops []fsm.Op) {
	if !b.settled {
		return nil
	}
	spawned := func(job *fsm.Job) bool { return job.Spec.Spawner != nil }
	open := func(s *seat) bool { return s.Available() && !s.noRuns }
	tried := false
	// A spawner holds slots while it waits, so what it spawns must not queue behind jobs that want them.
	for job := range concat(b.state.QueuedRuns(true), b.state.QueuedRuns(false)) {
		if tried && !slices.ContainsFunc(b.order, open) {
			break
		}
		// A job from before the launch would be mapped onto the first node to join.
		if job.Outcome.Cause != fsm.NoCause || b.forming && job.Submitted < b.state.Launched || b.state.AwaitsEarlierRun(job) {
			continue
		}
		tried = true
		switch ranks, err := b.place(job.Spec); {
		case err != nil && (b.draining() && !spawned(job) || job.Spec.Parent != nil): // those nodes may be resumed, and a farm waits for more
		case err != nil && job.Attempt() > 0:
			ops = append(ops, reject(job, fsm.StatusMuster, "%s, and the job %v", job.Earlier[job.Attempt()-1].Reason, err))
		case err != nil:
			ops = append(ops, reject(job, fsm.StatusMuster, "%v", err))
		case !ranks.IsZero():
			ops = append(ops, &fsm.Start{Job: job.ID, Attempt: job.Attempt(), Map: ranks, Term: b.state.Term})
		}
	}
	return ops
}

func (b *board) draining() bool {
	return slices.ContainsFunc(b.order, func(s *seat) bool { return !s.Available() })
}

// place returns a job's map and takes its slots. The map is empty if the job
// must wait; an error means that it would not fit on idle nodes either.
func (b *board) place(spec *fsm.Spec) (proc.Map, error) {
	nodes := b.state.Eligible(spec)
	ideal, err := place.Ranks(nodes, spec.Ranks(), spec.Policy)
	if err != nil {
		return ideal, err
	}
	ranks := b.fit(spec, nodes, ideal, func(s *seat) int { return min(s.actual.freeSlots(s.Node), s.planned.freeSlots(s.Node)) })
	for _, share := range ranks.Shares() {
		b.seats[share.Daemon].addRanks(spec, share.Ranks)
	}
	if ranks.IsZero() {
		onlyTasks := !b.fit(spec, nodes, ideal, func(s *seat) int { return s.planned.freeSlots(s.Node) }).IsZero()
		for _, node := range nodes {
			if s := b.seats[node.Vpid]; s.HasTime(spec.Timeout, b.now.UnixNano()) {
				s.noRuns, s.noTasks = true, s.noTasks || onlyTasks
			}
		}
	}
	return ranks, nil
}

// fit maps a job onto free slots, or returns the empty map. Only a counted job
// that is mapped by slot or node can differ from its ideal map on idle nodes.
func (b *board) fit(spec *fsm.Spec, nodes []place.Node, ideal proc.Map, free func(*seat) int) proc.Map {
	usable := func(s *seat) bool { return b.takes(s, spec) && !s.noRuns }
	if by := spec.Policy.By; spec.Ranks() == 0 || by != place.BySlot && by != place.ByNode {
		for _, share := range ideal.Shares() {
			if s := b.seats[share.Daemon]; !usable(s) || !spec.Policy.Oversubscribe && free(s) < min(s.slotsFor(spec, share.Ranks), s.Slots) {
				return proc.Map{}
			}
		}
		return ideal
	}
	var open []place.Node
	for _, node := range nodes {
		if s := b.seats[node.Vpid]; usable(s) {
			open = append(open, place.Node{Vpid: node.Vpid, Slots: min(node.Slots, s.ranksIn(spec, free(s)))})
		}
	}
	ranks, _ := place.Ranks(open, spec.Ranks(), spec.Policy)
	return ranks
}
