package fsm

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// QuickFailure is how soon a task must fail for its node to come under doubt.
const QuickFailure = 2 * time.Second

func (s *State) attemptEnded(job *Job, hand *Hand, held Held, effort Effort) {
	effort.Ending = s.endTaskRun(job, held.Ticket, effort.Ending)
	record := Record{Task: held.Task, Node: hand.Node, Effort: effort}
	switch effort.Ending {
	case Succeeded:
		hand.Succeeded++
		hand.Trusted = false
		s.resolveDoubts(job, hand, false)
	case Errored, Unstored, TimedOut:
		hand.Failed++
		// A parallel task fails on other nodes than the one that holds it.
		if effort.Ending != TimedOut && effort.Duration() < QuickFailure && !hand.Trusted && job.Spec.Farm.Ranks == 0 && job.Outcome.Cause == NoCause {
			hand.Doubtful = append(hand.Doubtful, record)
			return
		}
		s.resolveDoubts(job, hand, false)
	}
	record = job.conclude(record)
	s.bequeath(job, held, &record)
}

// conclude records an attempt, as the task's result or with the task queued again.
func (j *Job) conclude(r Record) Record {
	f, spec := j.Farm, j.Spec.Farm
	last := f.Latest(r.Task)
	r.Attempts, r.Failures, r.Deaths = min(last.Attempts, math.MaxUint16-1)+1, last.Failures, last.Deaths
	switch r.Effort.Ending {
	case Succeeded:
		r.Final = true
	case Errored, TimedOut, Unstored:
		r.Failures++
		if r.Final = int(r.Failures) > spec.Retries; last.Effort.Ending == Excused {
			f.refute(last.Node)
		}
	case NodeDied:
		r.Deaths++
		r.Final = r.Deaths >= spec.MaxDeaths
	}
	if f.write(r); !r.Final {
		f.enqueue(r.Task)
	}
	return r
}

// Aside is a node that gets no more of a farm's tasks.
type Aside struct {
	Node proc.Vpid `codec:"node"`
	// Excused counts the failures that were put down to it, and Refuted those of
	// them that then failed elsewhere too.
	Excused int `codec:"excused"`
	Refuted int `codec:"refuted"`
}

// IsAside reports whether a node has been set aside.
func (f *Farm) IsAside(node proc.Vpid) bool {
	return slices.ContainsFunc(f.SetAside, func(a Aside) bool { return a.Node == node })
}

func (f *Farm) refute(node proc.Vpid) {
	if i := slices.IndexFunc(f.SetAside, func(a Aside) bool { return a.Node == node }); i >= 0 {
		if f.SetAside[i].Refuted++; 2*f.SetAside[i].Refuted > f.SetAside[i].Excused {
			f.reinstate(node)
		}
	}
}

func (f *Farm) reinstate(node proc.Vpid) {
	f.SetAside = slices.DeleteFunc(f.SetAside, func(a Aside) bool { return a.Node == node })
	if hand := f.Hand(node); hand != nil {
		hand.Trusted = true
	}
}

// resolveDoubts counts a hand's doubtful failures, against the node or the tasks.
func (s *State) resolveDoubts(job *Job, hand *Hand, blameNode bool) {
	doubtful := hand.Doubtful
	hand.Doubtful, hand.Rounds = nil, 0
	if blameNode && !job.Farm.IsAside(hand.Node) {
		job.Farm.SetAside = append(job.Farm.SetAside, Aside{Node: hand.Node, Excused: len(doubtful)})
		name := s.Node(hand.Node).Name
		s.record(RequeueEvent, name, job.ID, "job %d sets %s aside, and runs the %d tasks that failed there again", job.ID, name, len(doubtful))
	}
	for _, record := range doubtful {
		if job.Farm.IsAside(hand.Node) {
			record.Effort.Ending = Excused
		}
		job.conclude(record)
	}
}

// Judgement is the head's view of a node's doubtful failures.
type Judgement uint8

// The judgements.
const (
	BlameTasks Judgement = iota
	BlameNode
	Reinstate // the farm has no other node left
)

// Judge settles whether a node or its tasks were at fault.
type Judge struct {
	Job       proc.JobID `codec:"job"`
	Node      proc.Vpid  `codec:"node"`
	Judgement Judgement  `codec:"judgement"`
}

func (op *Judge) apply(s *State) Result {
	if job, err := s.Job(op.Job); err != nil || job.Farm == nil || job.State != Running {
		return refuse(fault.Conflict, "job %d is not a running farm", op.Job)
	}
	job := s.edit(op.Job)
	if op.Judgement == Reinstate {
		job.Farm.reinstate(op.Node)
	} else if hand := job.Farm.Hand(op.Node); hand != nil && len(hand.Doubtful) > 0 {
		s.resolveDoubts(job, hand, op.Judgement == BlameNode)
	}
	s.settle(job)
	return Result{}
}

// settleFarm ends a farm that has nothing running, and either nothing left or a reason to stop.
func (s *State) settleFarm(job *Job) {
	f, total := job.Farm, job.Size()
	if limit := job.Spec.Farm.MaxFails; limit > 0 && f.Failed >= limit && f.Done+f.Failed < total && job.Outcome.Cause == NoCause {
		job.Outcome = Outcome{RankFailure, StatusFailed, fmt.Sprintf("stopped at its limit of %d failed tasks", limit)}
	}
	if job.Outcome.Cause == NoCause && f.Done+f.Failed < total {
		return
	}
	for i := range f.Hands {
		s.resolveDoubts(job, &f.Hands[i], false)
	}
	if out, _ := f.Out(); out > 0 || len(f.Runs) > 0 || len(f.Awaited) > 0 {
		return
	}
	switch {
	case f.Done == total:
		job.State, job.Outcome = Done, Outcome{}
	case job.Outcome.Cause >= Replacement:
		job.State, job.Outcome.Status = Cancelled, StatusFailed
	case job.Outcome.Cause == NoCause:
		job.Outcome = Outcome{RankFailure, StatusFailed, fmt.Sprintf("%d of %d tasks failed", f.Failed, total)}
		fallthrough
	default:
		job.State = Failed
	}
	job.Ended, f.Hands = s.Time, nil
	s.jobs.file(job)
}

// Retry runs again what did not succeed in a job, and tasks whose output is gone or damaged.
type Retry struct {
	Job proc.JobID `codec:"job"`
}

func (op *Retry) apply(s *State) Result {
	job, err := s.Job(op.Job)
	switch {
	case err != nil:
		return refuseWith(err)
	case job.Spec.Spawner != nil || job.Spec.Parent != nil:
		return refuse(fault.Invalid, "job %d was started by another job, and runs again only with that", job.ID)
	case s.Stopping || !job.State.Ended() && job.Outcome.Cause != NoCause:
		return refuse(fault.Invalid, "job %d is being stopped; retry it once it has ended", job.ID)
	case s.successor(job) != 0:
		return refuse(fault.Invalid, "job %d has been replaced by job %d; retry that", job.ID, s.successor(job))
	case job.Farm == nil && (!job.State.Ended() || job.State == Done):
		return Result{Job: job.ID}
	}
	job = s.edit(job.ID)
	if job.Farm == nil {
		spec := *job.Spec
		spec.Stdin = nil // nobody is there to send it
		job.Spec = &spec
		job.again("it was retried")
	} else if s.reopen(job); job.State.Ended() && job.Farm.Done < job.Size() {
		job.State, job.Outcome = Pending, Outcome{}
	}
	if !job.State.Ended() {
		job.Ended = 0
	}
	s.jobs.file(job)
	return Result{Job: job.ID}
}

func (s *State) reopen(job *Job) {
	f := job.Farm
	f.RetriedAt, f.SetAside = f.Recorded(), nil
	lost := map[SegmentID]*Stretch{}
	for _, id := range f.Segments {
		if segment, _ := s.Segment(id); len(s.Holders(id)) > 0 {
			lost[id] = segment.Damage
		} else {
			lost[id] = &Stretch{Last: math.MaxInt64}
		}
	}
	for place := range f.RetriedAt {
		r, current := f.Result(place)
		if o := r.Effort.Output; current && (r.Effort.Ending != Succeeded || o.Size() > 0 && lost[o.Segment].Overlaps(o.Offset, o.End())) {
			f.count(&r, -1)
			f.write(Record{Task: r.Task, Attempts: r.Attempts, Effort: Effort{Ending: Reopened}})
			f.enqueue(r.Task)
		}
	}
}
