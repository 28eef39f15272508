package fsm

import (
	"slices"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// NameKey returns the cluster's key for a name of MPI's name service.
func NameKey(name string) string { return "mpi/names/" + name }

// Publish gives a value a name that is free, until the run ends.
type Publish struct {
	Run   RunID      `codec:"run"`
	Name  string     `codec:"name"`
	Value proc.Value `codec:"value"`
}

func (op *Publish) apply(s *State) Result {
	if _, err := s.LiveRun(op.Run); err != nil {
		return refuseWith(err)
	}
	result := (&Put{Target{Key: NameKey(op.Name), IfRevision: new(uint64)}, op.Value}).apply(s)
	if result.Refusal == nil {
		run := &s.edit(op.Run.Job).Run
		run.Names = append(run.Names, op.Name)
	}
	return result
}

// Unpublish removes a name that the run has published.
type Unpublish struct {
	Run  RunID  `codec:"run"`
	Name string `codec:"name"`
}

func (op *Unpublish) apply(s *State) Result {
	job, err := s.LiveRun(op.Run)
	if err != nil || !slices.Contains(job.Run.Names, op.Name) {
		return refuse(fault.NotFound, "job %d has not published %q", op.Run.Job, op.Name)
	}
	run := &s.edit(job.ID).Run
	run.Names = slices.DeleteFunc(slices.Clone(run.Names), func(name string) bool { return name == op.Name })
	s.dstore.remove(Scope{}.path(NameKey(op.Name)))
	return Result{}
}

func (s *State) unpublishAll(run *Run) {
	for _, name := range run.Names {
		s.dstore.remove(Scope{}.path(NameKey(name)))
	}
	run.Names = nil
}
