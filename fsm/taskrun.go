package fsm

import (
	"slices"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// A task of several ranks is a process that submits a parallel job and follows
// it, so its output and its retries are those of any task. The job lasts only
// as long as the attempt does, and is numbered apart from users' jobs.

// FirstTaskRun is the lowest id of a task's job.
const FirstTaskRun proc.JobID = 1 << 31

// Parent is the attempt that a job belongs to.
type Parent struct {
	Job     proc.JobID `codec:"job"`
	Task    proc.Rank  `codec:"task"`
	Attempt int        `codec:"attempt"`
	Ticket  uint64     `codec:"ticket"`
}

// TaskRun is a farm's note of one such job.
type TaskRun struct {
	Job    proc.JobID `codec:"job"`
	Task   proc.Rank  `codec:"task"`
	Ticket uint64     `codec:"ticket"` // 0 once the attempt is over
}

func (s *State) submitTaskRun(spec *Spec) Result {
	parent := spec.Parent
	farm, err := s.Job(parent.Job)
	if err != nil || farm.Farm == nil || !slices.ContainsFunc(farm.Farm.Hands, func(h Hand) bool { return h.find(parent.Ticket) != nil }) {
		return refuse(fault.Invalid, "task %d of job %d has been taken back", parent.Task, parent.Job)
	}
	farm = s.edit(farm.ID)
	spec.Hosts = farm.Spec.Hosts
	s.LastTaskRun = max(s.LastTaskRun+1, FirstTaskRun)
	s.jobs.file(&Job{ID: s.LastTaskRun, Spec: spec, Submitted: s.Time, Changed: s.Index})
	farm.Farm.Runs = append(farm.Farm.Runs, TaskRun{s.LastTaskRun, parent.Task, parent.Ticket})
	return Result{Job: s.LastTaskRun}
}

// AwaitsEarlierRun reports whether an earlier attempt at a job's task still has processes.
func (s *State) AwaitsEarlierRun(job *Job) bool {
	parent := job.Spec.Parent
	if parent == nil {
		return false
	}
	farm, _ := s.Job(parent.Job)
	return slices.ContainsFunc(farm.Farm.Runs, func(run TaskRun) bool { return run.Task == parent.Task && run.Job < job.ID })
}

// endTaskRun stops the job of an attempt that is over, and returns how the
// attempt really ended: the process that followed the job only knows a status.
func (s *State) endTaskRun(farm *Job, ticket uint64, ending Ending) Ending {
	i := slices.IndexFunc(farm.Farm.Runs, func(run TaskRun) bool { return run.Ticket == ticket })
	if i < 0 {
		return ending
	}
	farm.Farm.Runs[i].Ticket = 0
	job := s.edit(farm.Farm.Runs[i].Job)
	if ending == Errored {
		switch {
		case job.Run.Stricken:
			ending = NodeDied
		case job.Outcome.Cause == NodeLoss:
			ending = Interrupted
		case job.Outcome.Cause == Verdict && job.Outcome.Status == StatusTimeLimit:
			ending = TimedOut
		case job.Outcome.Cause == NoCause, job.Outcome.Cause == Cancellation: // it lost the job, or its output
			ending = Interrupted
		}
	}
	if job.Run.Unfinished == 0 {
		s.forgetTaskRun(farm, job.ID)
	} else {
		job.Outcome = Outcome{Cancellation, StatusTerminated, "its task is over"}
		s.stopSpawned(job)
	}
	return ending
}

// taskRunEnded forgets a job that has outlasted its attempt.
func (s *State) taskRunEnded(job *Job) {
	farm := s.edit(job.Spec.Parent.Job)
	if slices.Contains(farm.Farm.Runs, TaskRun{Job: job.ID, Task: job.Spec.Parent.Task}) {
		s.forgetTaskRun(farm, job.ID)
		s.settle(farm)
	}
}

func (s *State) forgetTaskRun(farm *Job, id proc.JobID) {
	farm.Farm.Runs = slices.DeleteFunc(farm.Farm.Runs, func(run TaskRun) bool { return run.Job == id })
	s.forget(id)
}
