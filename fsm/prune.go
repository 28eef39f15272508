package fsm

import (
	"strings"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// Prune forgets jobs that have ended, with their keys and output: those named,
// or else all that ended at least Age nanoseconds ago.
type Prune struct {
	Jobs []proc.JobID `codec:"jobs"`
	Age  int64        `codec:"age"`
}

func (op *Prune) apply(s *State) Result {
	needed := func(id proc.JobID) bool { return s.jobs.queue.followers.of(id) != nil }
	doomed := op.Jobs
	for _, id := range doomed {
		switch job, err := s.Job(id); {
		case err != nil:
			return refuseWith(err)
		case !job.State.Ended() || id >= FirstTaskRun:
			return refuse(fault.Invalid, "job %d has not ended", id)
		case needed(id):
			return refuse(fault.Invalid, "another job waits for job %d", id)
		}
	}
	if len(doomed) == 0 {
		for job := range s.Jobs(0) {
			if job.State.Ended() && job.Ended <= s.Time-op.Age && !needed(job.ID) {
				doomed = append(doomed, job.ID)
			}
		}
	}
	before := s.jobs.byID.Len()
	names := map[string]bool{}
	for _, id := range doomed {
		if job, err := s.Job(id); err == nil {
			names[job.Spec.Name] = true
			s.forget(id)
		}
	}
	s.uncover(names)
	s.dropSegments()
	return Result{Count: before - s.jobs.byID.Len()}
}

// uncover makes earlier farms of these names count again, as the one that had their results may be gone.
func (s *State) uncover(names map[string]bool) {
	for _, job := range s.jobs.byID.Values() {
		if job.Farm != nil && job.Farm.Covered && names[job.Spec.Name] {
			s.edit(job.ID).Farm.Covered = false
		}
	}
}

func (s *State) forget(id proc.JobID) {
	s.jobs.remove(id)
	for _, kind := range []ScopeKind{JobScope, ProcessScope} {
		var paths []string
		within := Scope{Kind: kind, ID: uint32(id)}.path("")[:scopeSize-4] // any rank
		s.dstore.keys.Ascend(within, func(path string, _ stored) bool {
			if strings.HasPrefix(path, within) {
				paths = append(paths, path)
			}
			return strings.HasPrefix(path, within)
		})
		for _, path := range paths {
			s.dstore.remove(path)
		}
	}
	s.Reshuffled++
	s.touch()
}

func (s *State) dropSegments() {
	used := map[SegmentID]bool{}
	for job := range s.Jobs(0) {
		if job.Farm != nil {
			for _, id := range job.Farm.Segments {
				used[id] = true
			}
		}
	}
	writing := s.hands()
	for _, id := range s.segments.Keys() {
		if !used[id] && !writing[id.Hand()] {
			s.segments.Delete(id)
		}
	}
}

func (s *State) hands() map[HandID]bool {
	hands := map[HandID]bool{}
	for job := range s.RunningJobs() {
		if job.Farm != nil {
			for i := range job.Farm.Hands {
				hands[job.Farm.Hands[i].ID] = true
			}
		}
	}
	return hands
}

// Obsolete returns tests of whether the output of a job, or a segment, can
// never be wanted again. What an old state has not heard of is not obsolete.
func (s *State) Obsolete() (func(proc.JobID) bool, func(SegmentID) bool) {
	writing := s.hands()
	return func(id proc.JobID) bool {
			_, exists := s.jobs.byID.Get(id)
			return !exists && (id <= s.jobs.last || id >= FirstTaskRun && id <= s.LastTaskRun)
		}, func(id SegmentID) bool {
			_, exists := s.segments.Get(id)
			return !exists && id.Hand() <= s.LastHand && !writing[id.Hand()]
		}
}
