package head

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// scheduler decides what runs where.
type scheduler struct {
	term
	roll  *roll
	paces paces
}

func (s *scheduler) schedule(ctx context.Context) (time.Duration, error) {
	var ops []fsm.Op
	var wait time.Duration
	s.store.View(func(state *fsm.State) { ops, wait = plan(state, time.Now(), s.roll.inDoubt(state), &s.paces) })
	// A refusal means that the state moved on, which brings another round.
	_, err := s.store.ProposeAll(ctx, ops)
	return wait, err
}

// plan returns what to do now, and how long that may stand if nothing changes.
// Parallel jobs go before farms, except those with a priority above 0.
func plan(state *fsm.State, now time.Time, doubted map[proc.Vpid]bool, paces *paces) ([]fsm.Op, time.Duration) {
	ops, wait := overdue(state, now)
	if state.Stopping || state.Idle() {
		return ops, wait
	}
	for job := range state.StrandedJobs() {
		if job.Outcome.Cause == fsm.NoCause {
			ops = append(ops, reject(job, fsm.StatusMuster, "not started, because job %d did not succeed", job.Spec.After))
		}
	}
	b := newBoard(state, now, doubted)
	if b.forming {
		wait = min(wait, time.Second)
	}
	paces.advance(now)
	farms := b.dealers(paces)
	for _, farm := range farms {
		judgements, undecided := farm.judge()
		if ops = append(ops, judgements...); undecided {
			wait = min(wait, doubtCheck)
		}
	}
	classes := byPriority(farms)
	deferParallelTasks(classes)
	for ; len(classes) > 0 && classes[0][0].spec.Priority > 0; classes = classes[1:] {
		ops = append(ops, b.deal(classes[0])...)
	}
	ops = append(ops, b.start()...)
	for _, class := range classes {
		ops = append(ops, b.deal(class)...)
	}
	return ops, wait
}

func concat(first, second iter.Seq[*fsm.Job]) iter.Seq[*fsm.Job] {
	return func(yield func(*fsm.Job) bool) {
		for _, jobs := range []iter.Seq[*fsm.Job]{first, second} {
			for job := range jobs {
				if !yield(job) {
					return
				}
			}
		}
	}
}

func reject(job *fsm.Job, status int, format string, args ...any) fsm.Op {
	outcome := fsm.Outcome{Cause: fsm.Verdict, Status: status, Reason: fmt.Sprintf(format, args...)}
	return &fsm.Stop{Job: job.ID, Outcome: outcome, Only: job.Phase()}
}

// overdue stops the jobs that are out of time, and says when the next one is.
func overdue(state *fsm.State, now time.Time) (ops []fsm.Op, next time.Duration) {
	next = idle
	for job := range state.RunningJobs() {
		if job.Spec.Timeout == 0 || job.Farm != nil || job.Outcome.Cause != fsm.NoCause {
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
