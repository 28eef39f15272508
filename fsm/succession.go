package fsm

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

// succeed gives a new farm the results and the running tasks of the earlier
// farms of its name, matched by content, and stops those farms.
func (s *State) succeed(heir *Job) {
	var earlier []proc.JobID
	for job := range s.jobs.in(s.jobs.farmsNamed.of(heir.Spec.Name)) {
		if job.ID != heir.ID && !job.Farm.Covered {
			earlier = append(earlier, job.ID)
		}
	}
	if len(earlier) == 0 {
		return
	}
	slices.Reverse(earlier)
	t := s.indexTwins(heir, earlier)
	for _, id := range earlier {
		job := s.edit(id)
		for i := range job.Farm.Hands {
			s.resolveDoubts(job, &job.Farm.Hands[i], false)
		}
		for task := range job.Farm.Awaited { // those that are still wanted pass to the heir
			job.Farm.enqueue(task)
		}
		job.Farm.Awaited = nil
		job.Farm.Covered = t.inherit(job) && len(job.Farm.Hands) == 0
	}
	for _, id := range earlier {
		if job := s.edit(id); !job.State.Ended() {
			t.adopt(job)
			s.stop(job, Outcome{Replacement, StatusFailed, fmt.Sprintf("replaced by job %d", heir.ID)})
		}
	}
}

// successor returns the latest farm that has taken a job's place, or 0.
func (s *State) successor(job *Job) proc.JobID {
	if job.Farm == nil || job.Spec.Name == "" {
		return 0
	}
	if latest, _ := s.jobs.farmsNamed.of(job.Spec.Name).Max(); latest > job.ID {
		return latest
	}
	return 0
}

// twins finds an heir's tasks by content. Equal tasks form a class, which is
// named by its first and chained in order.
type twins struct {
	heir *Job
	// sameCommand is set if the farms differ only in their input.
	sameCommand bool
	classes     *digestIndex // nil if all the farms have the same tasks, each then a class of its own
	// By task.
	class, next []proc.Rank
	// By class: where its open tasks begin, and how many of its tasks are inherited.
	cursor    []proc.Rank
	inherited []uint32
}

func (s *State) indexTwins(heir *Job, earlier []proc.JobID) *twins {
	n := heir.Size()
	sameCommand := !slices.ContainsFunc(earlier, func(id proc.JobID) bool { return !sameCommand(s.edit(id).Spec, heir.Spec) })
	t := &twins{heir, sameCommand, nil, make([]proc.Rank, n), make([]proc.Rank, n), make([]proc.Rank, n), make([]uint32, n)}
	for task := range t.class {
		t.class[task], t.cursor[task] = proc.Rank(task), gone
	}
	// Hashing millions of tasks holds up the log for seconds, and most farms are resubmitted as they were.
	if !sameCommand || slices.ContainsFunc(earlier, func(id proc.JobID) bool {
		return !reflect.DeepEqual(&s.edit(id).Spec.Farm.Tasks, &heir.Spec.Farm.Tasks)
	}) {
		command, digests := t.commandOf(heir), make([][16]byte, n)
		for task, values := range heir.Spec.Farm.Tasks.All() {
			digests[task] = command.Digest(task, values)
		}
		t.classes = indexDigests(digests, t.class)
	}
	for task, class := range slices.Backward(t.class) {
		t.next[task], t.cursor[class] = t.cursor[class], proc.Rank(task)
	}
	return t
}

func sameCommand(a, b *Spec) bool {
	return slices.Equal(a.Apps[0].Argv, b.Apps[0].Argv) && a.Farm.Output == b.Farm.Output && a.Farm.Shell == b.Farm.Shell &&
		reflect.DeepEqual(a.Farm.Tasks.Shape(), b.Farm.Tasks.Shape())
}

// commandOf returns what to digest. The text of a script that all the farms
// share is left out, or the work would grow with its length times their size.
func (t *twins) commandOf(job *Job) *tasklist.Command {
	command, _ := job.Spec.Command() // checked at submission
	if t.sameCommand {
		return command.Placeholders()
	}
	return command
}

func (t *twins) classOf(command *tasklist.Command, task int, values []string) (proc.Rank, bool) {
	if t.classes == nil {
		return proc.Rank(task), true
	}
	twin, ok := t.classes.find(command.Digest(task, values))
	return t.class[twin], ok
}

// claim is an earlier farm's task that has a class in the heir.
type claim struct {
	task, class proc.Rank
	ticket      uint64
}

// pair gives each claim an open task of its class, which take must close, and
// reports whether there were enough. Tasks that have not moved keep their
// places, since equal commands can still differ by MUSTER_TASK.
func (t *twins) pair(claims []claim, take func(c claim, twin proc.Rank)) (all bool) {
	moved := claims[:0]
	for _, c := range claims {
		if int(c.task) < len(t.class) && t.class[c.task] == c.class && t.heir.Farm.open(c.task) {
			take(c, c.task)
		} else {
			moved = append(moved, c)
		}
	}
	all = true
	for _, c := range moved {
		twin := &t.cursor[c.class]
		for *twin != gone && !t.heir.Farm.open(*twin) {
			*twin = t.next[*twin]
		}
		if *twin == gone {
			all = false
		} else {
			take(c, *twin)
		}
	}
	return all
}

// inherit gives the heir a farm's successes, and reports whether it has them
// all. Repeats go by count, and what two earlier farms share counts once.
func (t *twins) inherit(job *Job) bool {
	command := t.commandOf(job)
	shared, known := slices.Clone(t.inherited), true
	claims := make([]claim, 0, job.Farm.Done)
	for task, values := range job.Spec.Farm.Tasks.All() {
		if r := job.Farm.Latest(proc.Rank(task)); r.Final && r.Effort.Ending == Succeeded {
			switch class, ok := t.classOf(command, task, values); {
			case !ok:
				known = false
			case shared[class] > 0:
				shared[class]--
			default:
				claims = append(claims, claim{task: r.Task, class: class})
			}
		}
	}
	return t.pair(claims, func(c claim, twin proc.Rank) {
		r := job.Farm.Latest(c.task)
		r.Task, r.Inherited = twin, true
		t.heir.Farm.write(r)
		t.inherited[c.class]++
	}) && known
}

// adopt has the heir wait for those of a farm's held tasks that it would otherwise run.
func (t *twins) adopt(job *Job) {
	command := t.commandOf(job)
	var claims []claim
	for _, hand := range job.Farm.Hands {
		for _, held := range hand.Held {
			if class, ok := t.classOf(command, int(held.Task), job.Spec.Farm.Tasks.Values(int(held.Task))); ok {
				claims = append(claims, claim{held.Task, class, held.Ticket})
			}
		}
	}
	job.Farm.Heirs = map[uint64]proc.Name{}
	t.pair(claims, func(c claim, twin proc.Rank) {
		job.Farm.Heirs[c.ticket] = proc.Name{Job: t.heir.ID, Rank: twin}
		t.heir.Farm.await(twin)
	})
}

func (f *Farm) await(task proc.Rank) {
	if f.Awaited == nil {
		f.Awaited = map[proc.Rank]bool{}
	}
	f.Awaited[task] = true
}

// bequeath passes on the end of an attempt that a later farm waits for: a
// success as its result, and anything else as its cue to run the task itself.
func (s *State) bequeath(job *Job, held Held, r *Record) {
	name, ok := job.Farm.Heirs[held.Ticket]
	if !ok {
		return
	}
	delete(job.Farm.Heirs, held.Ticket)
	heir := s.edit(name.Job) // it cannot end, or be pruned, while it waits
	delete(heir.Farm.Awaited, name.Rank)
	if r != nil && r.Effort.Ending == Succeeded {
		result := *r
		result.Task = name.Rank
		heir.Farm.write(result)
	} else {
		heir.Farm.enqueue(name.Rank)
	}
	s.settle(heir)
}

// Halted reports whether all of a job's processes are to be ended.
func (j *Job) Halted() bool { return j.Outcome.Cause != NoCause && j.Outcome.Cause != Replacement }

// Wanted reports whether an attempt in a farm that has been replaced should run on.
func (s *State) Wanted(job *Job, ticket uint64) bool {
	heir, err := s.Job(job.Farm.Heirs[ticket].Job)
	return err == nil && !heir.Halted()
}
