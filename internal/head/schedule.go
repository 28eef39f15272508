package head

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

type scheduler struct {
	term
	roll *roll
}

func (s scheduler) schedule(ctx context.Context) (time.Duration, error) {
	var ops []fsm.Op
	var wait time.Duration
	s.store.View(func(state *fsm.State) {
		ops, wait = overdue(state, time.Now())
		if !state.Stopping && !s.roll.inDoubt(state) {
			ops = append(ops, plan(state)...)
		}
	})
	// A refusal means that the state moved on, which brings another round.
	_, err := s.store.ProposeAll(ctx, ops)
	return wait, err
}

func reject(job *fsm.Job, status int, format string, args ...any) fsm.Op {
	outcome := fsm.Outcome{Cause: fsm.Verdict, Status: status, Reason: fmt.Sprintf(format, args...)}
	return &fsm.Stop{Job: job.ID, Outcome: outcome, Only: job.Phase()}
}

// overdue stops the jobs that are out of time, and says when the next one is.
func overdue(state *fsm.State, now time.Time) (ops []fsm.Op, next time.Duration) {
	next = idle
	for job := range state.RunningJobs() {
		if job.Spec.Timeout == 0 || job.Outcome.Cause != fsm.NoCause {
			continue
		}
		if left := job.Spec.Timeout - now.Sub(time.Unix(0, job.Started)); left > 0 {
			next = min(next, left)
		} else {
			ops = append(ops, reject(job, fsm.StatusTimeLimit, "the time limit of %v was reached", job.Spec.Timeout))
		}
	}
	return ops, next
}

// plan starts the pending jobs that fit, in order. One that must wait reserves
// the nodes that it could use, so that narrower jobs cannot starve it.
func plan(state *fsm.State) (ops []fsm.Op) {
	var b *board
	for job := range state.PendingJobs() {
		if before, err := state.Job(job.Spec.After); err == nil && before.State != fsm.Done {
			if before.State.Ended() {
				ops = append(ops, reject(job, fsm.StatusMuster, "not started, because job %d did not succeed", before.ID))
			}
			continue
		}
		if b == nil {
			b = newBoard(state)
		} else if b.open == 0 {
			break
		}
		switch ranks, err := b.place(job.Spec); {
		case err != nil && job.Attempt() > 0:
			ops = append(ops, reject(job, fsm.StatusMuster, "%s, and the job %v", job.Earlier[job.Attempt()-1].Reason, err))
		case err != nil:
			ops = append(ops, reject(job, fsm.StatusMuster, "%v", err))
		case !ranks.IsZero():
			ops = append(ops, &fsm.Start{Job: job.ID, Attempt: job.Attempt(), Map: ranks, Term: state.Term})
		}
	}
	return ops
}

// board tracks the nodes' slots while a plan is made.
type board struct {
	state    *fsm.State
	used     map[proc.Vpid]int
	reserved map[proc.Vpid]bool
	open     int // present nodes that are not reserved
}

func newBoard(state *fsm.State) *board {
	b := &board{state: state, used: map[proc.Vpid]int{}, reserved: map[proc.Vpid]bool{}}
	for node := range state.Nodes() {
		if node.State.Present() {
			b.open++
		}
	}
	for job := range state.RunningJobs() {
		for _, part := range job.Run.Parts {
			if part.State == fsm.PartRunning {
				b.used[part.Node] += part.Ranks
			}
		}
	}
	return b
}

// place returns a job's map and takes its slots. The map is empty if the job
// must wait; an error means that it would not fit on idle nodes either.
func (b *board) place(spec *fsm.Spec) (proc.Map, error) {
	nodes := b.state.Eligible(spec)
	ranks, err := place.Ranks(nodes, spec.Ranks(), spec.Policy)
	if err != nil {
		return ranks, err
	}
	if by := spec.Policy.By; spec.Ranks() > 0 && (by == place.BySlot || by == place.ByNode) {
		ranks, _ = place.Ranks(b.free(nodes), spec.Ranks(), spec.Policy)
	} else if !b.fits(ranks, spec.Policy.Oversubscribe) {
		ranks = proc.Map{}
	}
	for _, share := range ranks.Shares() {
		b.used[share.Daemon] += share.Ranks
	}
	for _, node := range nodes {
		if ranks.IsZero() && !b.reserved[node.Vpid] {
			b.reserved[node.Vpid] = true
			b.open--
		}
	}
	return ranks, nil
}

func (b *board) usable(vpid proc.Vpid) bool {
	return b.state.Node(vpid).State == fsm.Up && !b.reserved[vpid]
}

func (b *board) free(nodes []place.Node) (free []place.Node) {
	for _, node := range nodes {
		if b.usable(node.Vpid) {
			node.Slots = max(min(node.Slots, b.state.Node(node.Vpid).Slots-b.used[node.Vpid]), 0)
			free = append(free, node)
		}
	}
	return free
}

// fits reports whether a map that was made for idle nodes can start now.
func (b *board) fits(ranks proc.Map, oversubscribe bool) bool {
	for _, share := range ranks.Shares() {
		used := b.used[share.Daemon]
		if !b.usable(share.Daemon) || !oversubscribe && used > 0 && used+share.Ranks > b.state.Node(share.Daemon).Slots {
			return false
		}
	}
	return true
}
