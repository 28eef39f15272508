package fsm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// Submit queues a job.
type Submit struct {
	Spec Spec `codec:"spec"`
}

func (op *Submit) apply(s *State) Result {
	if err := op.check(s); err != nil {
		return refuseWith(err)
	}
	if op.Spec.Parent != nil {
		return s.submitTaskRun(&op.Spec)
	}
	forerunner := s.forerunner(&op.Spec)
	if err := checkSameDir(forerunner, &op.Spec); err != nil {
		return refuseWith(err)
	}
	s.jobs.last++
	job := &Job{ID: s.jobs.last, Spec: &op.Spec, Submitted: s.Time, Changed: s.Index}
	s.jobs.file(job)
	s.touch()
	if op.Spec.Farm != nil {
		if job.Farm = newFarm(job.Size()); op.Spec.Name != "" {
			s.succeed(job)
		}
		s.settle(job)
	}
	return Result{Job: job.ID, Changed: strings.Join(changedVariables(forerunner, job), "=")}
}

func (op *Submit) check(s *State) error {
	spec := &op.Spec
	if s.Stopping {
		return fault.Invalid.Errorf("the cluster is stopping")
	}
	if err := s.jobs.checkRoom(spec); err != nil {
		return err
	}
	if len(spec.Apps) == 0 || slices.ContainsFunc(spec.Apps, func(a App) bool { return len(a.Argv) == 0 }) {
		return fault.Invalid.Errorf("a job needs a command")
	}
	if slices.ContainsFunc(spec.Apps, func(a App) bool { return a.Ranks < 0 || a.Ranks == 0 && len(spec.Apps) > 1 }) {
		return fault.Invalid.Errorf("each program of a job needs a positive number of ranks")
	}
	for _, host := range spec.Hosts {
		if s.Node(host.Node) == nil {
			return fault.Invalid.Errorf("no node has vpid %d", host.Node)
		}
	}
	if _, err := s.Job(spec.After); spec.After != 0 && err != nil {
		return fault.Invalid.Errorf("cannot wait for job %d: there is no such job", spec.After)
	}
	if spec.Farm != nil {
		return spec.CheckFarm()
	}
	return nil
}

// Stop ends a job, once its processes are gone. It does nothing to one that has ended.
type Stop struct {
	Job     proc.JobID `codec:"job"`
	Outcome Outcome    `codec:"outcome"`
	// Only, if set, drops a verdict on a job that has moved on since it was made.
	Only *Phase `codec:"only"`
}

// Phase is a step in a job's life.
type Phase struct {
	Attempt int      `codec:"a"`
	State   JobState `codec:"s"`
}

// Phase returns the job's current phase.
func (j *Job) Phase() *Phase { return &Phase{j.Attempt(), j.State} }

func (op *Stop) apply(s *State) Result {
	job, err := s.Job(op.Job)
	switch {
	case err != nil:
		return refuseWith(err)
	case op.Outcome.Cause == NoCause:
		return refuse(fault.Invalid, "stopping a job needs a cause")
	case op.Only != nil && *op.Only != *job.Phase():
		return refuse(fault.Conflict, "job %d has changed", op.Job)
	case !job.State.Ended():
		s.stop(s.edit(op.Job), op.Outcome)
	}
	return Result{}
}

func (s *State) stop(job *Job, outcome Outcome) {
	if outcome.Cause > job.Outcome.Cause {
		job.Outcome = outcome
	}
	s.settle(job)
}

// settle ends the attempt if none of its processes can be running.
func (s *State) settle(job *Job) {
	if job.Farm != nil {
		s.settleFarm(job)
		return
	}
	if job.Run.Unfinished > 0 {
		s.stopSpawned(job)
		return
	}
	s.unpublishAll(&job.Run)
	if first := job.Run.FirstLoss; first != nil && job.Outcome.Cause == NoCause {
		job.Outcome = *first
	}
	switch cause := job.Outcome.Cause; {
	case cause == NodeLoss && job.Attempt() < job.Spec.Restarts:
		job.again(job.Outcome.Reason)
	case cause == NoCause:
		job.State = Done
	case cause == Cancellation:
		job.State = Cancelled
	default:
		job.State = Failed
	}
	if job.State.Ended() {
		job.Ended = s.Time
		job.Run.Fence, job.Run.Signals = Fence{}, nil
	}
	s.jobs.file(job)
	if job.Spec.Parent != nil {
		s.taskRunEnded(job)
	}
	if job.Spec.Spawner != nil {
		s.spawnedEnded(job)
	}
}

// again queues a parallel job for another attempt.
func (j *Job) again(reason string) {
	j.Earlier = append(j.Earlier, Attempt{Reason: reason, Outputs: j.Run.outputs()})
	j.State, j.Outcome, j.Run = Pending, Outcome{}, Run{}
}

// release takes back all that a node was running. Its tasks' attempts get the given ending.
func (s *State) release(node *Node, how string, ending Ending) {
	for _, id := range s.jobs.running.Keys() {
		job, err := s.Job(id)
		if err != nil { // the job of a task that has just been taken back
			continue
		}
		if job.Farm != nil && job.Farm.Hand(node.Vpid) != nil {
			s.dropHand(s.edit(id), node.Vpid, ending)
		}
		if part := job.Run.Part(node.Vpid); part != nil && part.State == PartRunning {
			job = s.edit(id)
			job.Run.close(node.Vpid, PartLost)
			job.Run.Stricken = job.Run.Stricken || ending == NodeDied
			s.loseRanks(job, node.Vpid, Outcome{Cause: NodeLoss, Status: StatusMuster, Reason: fmt.Sprintf("node %s %s", node.Name, how)})
		}
	}
}

// Signal has a signal sent to one rank of a running job, or with the wildcard to all.
type Signal struct {
	To     proc.Name `codec:"to"`
	Number int       `codec:"n"`
}

func (op *Signal) apply(s *State) Result {
	job, err := s.Job(op.To.Job)
	if err == nil && op.To.Rank != proc.RankWildcard {
		err = job.CheckRank(op.To.Rank)
	}
	if err != nil {
		return refuseWith(err)
	}
	if job.State != Running {
		return refuse(fault.NotFound, "job %d has no process to signal: it is %v", job.ID, job.State)
	}
	job = s.edit(job.ID)
	if job.Farm != nil {
		s.signalTasks(job, *op)
		return Result{}
	}
	job.Run.Signals = append(job.Run.Signals, *op)
	s.signalStandIns(job, *op)
	return Result{}
}
