package fsm

import (
	"fmt"
	"iter"

	"github.com/tidwall/btree"

	"github.com/muster-hpc/muster/proc"
)

// groups is sets of jobs by key. No set is empty.
type groups[K ~string | ~uint32] struct {
	sets btree.Map[K, *btree.Set[proc.JobID]]
}

func (g *groups[K]) add(key K, id proc.JobID) {
	set, ok := g.sets.Get(key)
	if !ok {
		set = new(btree.Set[proc.JobID])
		g.sets.Set(key, set)
	}
	set.Insert(id)
}

func (g *groups[K]) remove(key K, id proc.JobID) {
	if set, ok := g.sets.Get(key); ok {
		if set.Delete(id); set.Len() == 0 {
			g.sets.Delete(key)
		}
	}
}

// of returns a key's set, or nil.
func (g *groups[K]) of(key K) *btree.Set[proc.JobID] {
	set, _ := g.sets.Get(key)
	return set
}

// queue sorts the pending jobs into lines, so that the head need look only at
// the front of each. One that waits for another job is in none. It is derived.
type queue struct {
	runs, farms groups[string]
	lineOf      map[proc.JobID]string
	followers   groups[proc.JobID] // by the job that they come after
}

// The lines of queue.runs. Stranded jobs may be farms.
const (
	strandedLine = "stranded"
	spawnedLine  = "spawned"
	runLine      = "run"
)

// requeue puts a job where it now belongs, and those that come after it too.
func (t *jobTable) requeue(job *Job, pending bool) {
	t.enqueue(job, pending)
	for follower := range t.in(t.queue.followers.of(job.ID)) {
		t.enqueue(follower, true)
	}
	if !pending {
		t.queue.followers.remove(job.Spec.After, job.ID)
	} else if job.Spec.After != 0 {
		t.queue.followers.add(job.Spec.After, job.ID)
	}
}

func (t *jobTable) enqueue(job *Job, pending bool) {
	q, spec := &t.queue, job.Spec
	if line, ok := q.lineOf[job.ID]; ok {
		q.runs.remove(line, job.ID)
		q.farms.remove(line, job.ID)
		delete(q.lineOf, job.ID)
	}
	lines, line := &q.runs, runLine
	switch before, waits := t.byID.Get(spec.After); {
	case !pending, waits && !before.State.Ended():
		return
	case waits && before.State != Done:
		line = strandedLine
	case spec.Farm != nil:
		lines, line = &q.farms, fmt.Sprint(spec.Farm.Priority, spec.Farm.Needs, spec.Farm.Ranks, spec.Hosts, spec.Timeout)
	case spec.Spawner != nil:
		line = spawnedLine
	}
	if q.lineOf == nil {
		q.lineOf = map[proc.JobID]string{}
	}
	q.lineOf[job.ID] = line
	lines.add(line, job.ID)
}

// StrandedJobs yields the pending jobs that come after one which did not succeed.
func (s *State) StrandedJobs() iter.Seq[*Job] { return s.jobs.in(s.jobs.queue.runs.of(strandedLine)) }

// QueuedRuns yields in order the parallel jobs that wait only for nodes: those that ranks spawned, or the others.
func (s *State) QueuedRuns(spawned bool) iter.Seq[*Job] {
	if spawned {
		return s.jobs.in(s.jobs.queue.runs.of(spawnedLine))
	}
	return s.jobs.in(s.jobs.queue.runs.of(runLine))
}

// QueuedFarms yields lines of the pending farms that wait only for nodes. The
// farms of a line have one priority, and their tasks fit in the same places.
func (s *State) QueuedFarms() iter.Seq[iter.Seq[*Job]] {
	return func(yield func(iter.Seq[*Job]) bool) {
		s.jobs.queue.farms.sets.Scan(func(_ string, line *btree.Set[proc.JobID]) bool { return yield(s.jobs.in(line)) })
	}
}
