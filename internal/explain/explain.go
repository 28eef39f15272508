// Package explain says in plain words why something waits, ran again or failed.
package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// named is the most failed tasks that are listed.
const named = 10

type story struct {
	state *fsm.State
	job   *fsm.Job
	lines []string
}

func (s *story) say(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

// Why tells of a process, or with the wildcard rank of its job, a sentence a line.
func Why(state *fsm.State, name proc.Name) ([]string, error) {
	job, err := state.Job(name.Job)
	if err == nil && name.Rank != proc.RankWildcard {
		err = job.CheckRank(name.Rank)
	}
	if err != nil {
		return nil, err
	}
	s := &story{state: state, job: job}
	switch {
	case job.Farm == nil:
		s.run(name.Rank)
	case name.Rank == proc.RankWildcard:
		s.farm()
	default:
		s.task(name.Rank)
	}
	return s.lines, nil
}

func (s *story) run(rank proc.Rank) {
	job := s.job
	for i, attempt := range job.Earlier {
		s.say("Attempt %d ended because %s.", i, attempt.Reason)
	}
	if s.outcome(""); job.State == fsm.Pending {
		s.waits()
	}
	if fence := job.Run.Fence; fence.Entered > 0 {
		s.say("%d of its %d nodes are in a fence, waiting for ranks on the others.", fence.Entered, len(job.Run.Parts))
	}
	for _, part := range job.Run.Parts {
		if part.State == fsm.PartRunning {
			s.silence(part.Node)
		}
	}
	if rank != proc.RankWildcard {
		p := s.state.Processes(job)(rank)
		switch {
		case p.ExitCode != nil:
			s.say("Rank %d ended on %s with status %d.", rank, p.Node.Name, *p.ExitCode)
		case p.Node != nil:
			s.say("Rank %d is %v on %s.", rank, p.State, p.Node.Name)
		}
	}
}

func (s *story) outcome(detail string) {
	job := s.job
	verb := [...]string{fsm.Pending: "has not started", fsm.Running: "is running", fsm.Done: "is done", fsm.Failed: "failed", fsm.Cancelled: "was cancelled"}[job.State]
	if !job.State.Ended() && job.Outcome.Cause != fsm.NoCause {
		verb = "is being stopped"
	}
	if reason := job.Outcome.Reason; reason != "" {
		verb += ": " + reason
	}
	s.say("Job %d %s%s.", job.ID, verb, detail)
}

func (s *story) silence(vpid proc.Vpid) {
	if node := s.state.Node(vpid); node.State == fsm.Suspect {
		s.say("%s has fallen silent; its work is taken back if that lasts %v.", node.Name, s.state.NodeTimeout)
	}
}

// waits says what keeps a job, or a farm's next task, from starting.
func (s *story) waits() {
	job, spec := s.job, s.job.Spec
	if before, err := s.state.Job(spec.After); err == nil && before.State != fsm.Done && job.State == fsm.Pending {
		s.say("It waits for job %d to succeed, which is %v.", before.ID, before.State)
		return
	}
	fit, timely := 0, 0
	for _, eligible := range s.state.Eligible(spec) {
		if node := s.state.Node(eligible.Vpid); spec.Farm == nil || spec.Farm.Ranks > 0 || spec.Farm.Needs.FitIn(node.Capacity()) > 0 {
			if fit++; node.HasTime(spec.Timeout, time.Now().UnixNano()) {
				timely++
			}
		}
	}
	running := job.Counts()[fsm.Running]
	switch {
	case s.state.Stopping:
		s.say("The cluster is stopping; the rest runs when it is brought up again.")
	case fit == 0:
		s.say("It waits for a node: those that it could use are drained or gone.")
	case timely == 0:
		s.say("It waits for a node: no allocation has the %v left that its time limit asks for.", spec.Timeout)
	case spec.Farm != nil && spec.Farm.MaxRunning > 0 && running >= spec.Farm.MaxRunning:
		s.say("Further tasks wait because only %d may run at once.", spec.Farm.MaxRunning)
	case spec.Farm != nil:
		s.say("Further tasks wait for room on the nodes%s.", s.rivals())
	default:
		s.say("It waits for %s free slots%s.", cmp.Or(strings.TrimPrefix(strconv.Itoa(spec.Ranks()), "0"), "all"), s.rivals())
	}
}

func (s *story) rivals() (text string) {
	var running, ahead []string
	for job := range s.state.RunningJobs() {
		if job.ID != s.job.ID && job.ID < fsm.FirstTaskRun && len(running) < named {
			running = append(running, fmt.Sprint(job.ID))
		}
	}
	for job := range s.state.PendingJobs() {
		if job.Farm == nil && job.ID < fsm.FirstTaskRun && (job.ID < s.job.ID || s.job.Farm != nil) && len(ahead) < named {
			ahead = append(ahead, fmt.Sprint(job.ID))
		}
	}
	if len(running) > 0 {
		text += "; running there: job " + strings.Join(running, ", ")
	}
	if len(ahead) > 0 {
		text += "; ahead in the queue: job " + strings.Join(ahead, ", ")
	}
	return text
}

func (s *story) farm() {
	job, farm, counts := s.job, s.job.Farm, s.job.Counts()
	tally := fmt.Sprintf("%d of %d tasks done", counts[fsm.Done], job.Size())
	if farm.Skipped > 0 {
		tally += fmt.Sprintf(", %d of them earlier", farm.Skipped)
	}
	for _, state := range []fsm.JobState{fsm.Failed, fsm.Cancelled, fsm.Running, fsm.Pending} {
		if counts[state] > 0 {
			tally += fmt.Sprintf("; %d %v", counts[state], state)
		}
	}
	if s.outcome(" (" + tally + ")"); counts[fsm.Pending] > 0 {
		s.waits()
	}
	for _, hand := range farm.Hands {
		s.silence(hand.Node)
	}
	for _, aside := range farm.SetAside {
		s.say("%s was set aside: it failed %d tasks in a row while other nodes ran theirs. They were run again elsewhere.", s.state.Node(aside.Node).Name, aside.Excused)
	}
	s.failures()
}

func (s *story) failures() {
	job, listed := s.job, 0
	var first proc.Rank
	for task := proc.Rank(0); listed < min(job.Farm.Failed, named); task++ {
		if r := job.Farm.Latest(task); r.Final && r.Effort.Ending != fsm.Succeeded {
			if listed++; listed == 1 {
				first = task
			}
			s.say("Task %d.%d (%s) %s.", job.ID, task, s.input(task), s.ending(&r))
		}
	}
	if more := job.Farm.Failed - listed; more > 0 {
		s.say("%d more failed; `muster ps %d` lists them.", more, job.ID)
	}
	if listed > 0 {
		s.say("See the errors with `muster logs %d.%d`; `muster retry %d` runs the failed tasks again.", job.ID, first, job.ID)
	}
}

func (s *story) input(task proc.Rank) string {
	return fmt.Sprintf("%.60q", strings.Join(s.job.Spec.Farm.Tasks.Values(int(task)), ","))
}

func (s *story) ending(r *fsm.Record) string {
	node, e := s.state.Node(r.Node).Name, &r.Effort
	status := fmt.Sprintf("exited with status %d on %s", e.Code, node)
	if e.Signal != 0 {
		status = fmt.Sprintf("was killed by %s on %s", unix.SignalName(syscall.Signal(e.Signal)), node)
	}
	switch e.Ending {
	case fsm.Succeeded:
		return fmt.Sprintf("succeeded on %s in %v", node, e.Duration())
	case fsm.TimedOut:
		return fmt.Sprintf("reached its time limit of %v on %s", s.job.Spec.Timeout, node)
	case fsm.Unstored:
		return "failed because its output could not be stored: " + s.job.Farm.StoreError
	case fsm.NodeDied:
		if r.Final {
			return fmt.Sprintf("was given up, as %d nodes were lost under it, the last being %s", r.Deaths, node)
		}
		return fmt.Sprintf("was cut short, or never began, because %s was lost; that spent no retry", node)
	case fsm.Interrupted:
		return fmt.Sprintf("was interrupted on %s, as the node or the farm was stopped; that spent no retry", node)
	case fsm.Excused:
		return status + ", which was then set aside; that spent no retry"
	}
	return status
}

func (s *story) task(task proc.Rank) {
	job := s.job
	p := s.state.Processes(job)(task)
	s.say("Task %d.%d (%s): %v.", job.ID, task, s.input(task), p.State)
	for _, r := range job.Farm.History(task) {
		switch {
		case r.Effort.Ending == fsm.Reopened:
			s.say("A retry asked for it again.")
		case r.Inherited:
			s.say("It %s, in an earlier farm named %q.", s.ending(&r), job.Spec.Name)
		default:
			s.say("Attempt %d %s.", r.Attempts-1, s.ending(&r))
		}
	}
	output := job.Farm.Latest(task).Effort.Output
	switch {
	case p.State == fsm.Running:
		s.say("Attempt %d is running on %s, as process %d.", p.Attempt, p.Node.Name, p.PID)
		s.silence(p.Node.Vpid)
	case p.State == fsm.Cancelled:
		s.outcome("")
	case job.Farm.Awaited[task]:
		s.say("It is still running in the farm that this one replaced, and that result will count.")
	case p.State == fsm.Pending:
		s.waits()
	case output.Size() > 0 && len(s.state.Holders(output.Segment)) == 0:
		s.say("Every copy of its output is gone; `muster retry %d` runs it again.", job.ID)
	}
}
