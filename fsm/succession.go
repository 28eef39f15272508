package fsm

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/proc"
)

// succeed gives a new farm the results and the running tasks of the earlier
// farms of its name, matched by content, and stops those farms.
func (s *State) succeed(heir *Job) {
	var earlier []proc.JobID
	for job := range s.Jobs(0) {
		if job.ID != heir.ID && job.Farm != nil && job.Spec.Name == heir.Spec.Name && !job.Farm.Covered {
			earlier = append(earlier, job.ID)
		}
	}
	if len(earlier) == 0 {
		return
	}
	twins := indexByContent(heir.Spec)
	for _, id := range slices.Backward(earlier) {
		job := s.edit(id)
		job.Farm.Successor = heir.ID
		if !job.State.Ended() {
			for i := range job.Farm.Hands {
				s.resolveDoubts(job, &job.Farm.Hands[i], false)
			}
		}
		clear(job.Farm.Awaited) // those that are still wanted pass to the heir
		handOver(job, heir, twins)
		if !job.State.Ended() {
			s.stop(job, Outcome{Replacement, StatusFailed, fmt.Sprintf("replaced by job %d", heir.ID)})
		}
	}
}

// twins finds a farm's tasks by content. Equal tasks are chained in order.
type twins struct {
	first map[[16]byte]proc.Rank
	next  []proc.Rank
}

func indexByContent(spec *Spec) twins {
	command, _ := spec.Command() // checked at submission
	n := spec.Farm.Tasks.Len()
	t, digests := twins{make(map[[16]byte]proc.Rank, n), make([]proc.Rank, n)}, make([][16]byte, n)
	for task, values := range spec.Farm.Tasks.All() {
		digests[task] = command.Digest(task, values)
	}
	for task, digest := range slices.Backward(digests) {
		later, ok := t.first[digest]
		if !ok {
			later = gone
		}
		t.first[digest], t.next[task] = proc.Rank(task), later
	}
	return t
}

// matcher pairs the nth of an earlier farm's equal tasks with the nth of the
// heir's, so that repeats go by count and what two earlier farms share counts once.
func (t twins) matcher() func(digest [16]byte) (proc.Rank, bool) {
	unmatched := slices.Repeat([]proc.Rank{proc.RankWildcard}, len(t.next)) // by first twin
	return func(digest [16]byte) (proc.Rank, bool) {
		first, ok := t.first[digest]
		if !ok || unmatched[first] == gone {
			return 0, false
		}
		task := unmatched[first]
		if task == proc.RankWildcard {
			task = first
		}
		unmatched[first] = t.next[task]
		return task, true
	}
}

func handOver(job, heir *Job, t twins) {
	command, _ := job.Spec.Command()
	match, covered := t.matcher(), true
	for task, values := range job.Spec.Farm.Tasks.All() {
		if r := job.Farm.Latest(proc.Rank(task)); r.Final && r.Effort.Ending == Succeeded {
			twin, ok := match(command.Digest(task, values))
			if covered = covered && ok; ok && heir.Farm.open(twin) {
				r.Task, r.Inherited = twin, true
				heir.Farm.write(r)
			}
		}
	}
	job.Farm.Heirs = map[uint64]proc.Name{}
	for _, hand := range job.Farm.Hands {
		for _, held := range hand.Held {
			covered = false
			twin, ok := match(command.Digest(int(held.Task), job.Spec.Farm.Tasks.Values(int(held.Task))))
			if ok && heir.Farm.open(twin) {
				job.Farm.Heirs[held.Ticket] = proc.Name{Job: heir.ID, Rank: twin}
				heir.Farm.await(twin)
			}
		}
	}
	job.Farm.Covered = covered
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
