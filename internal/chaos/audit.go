package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/proc"
)

// access is a read of a register, or if Write is set a write.
type access struct{ Key, Write string }

// JobEvidence is a job as the cluster tells it at the end.
type JobEvidence struct {
	client.Job
	Tasks  []client.Process
	Output string
}

// Watch is the revisions of the new keys that one watch told of, from after a revision.
type Watch struct {
	After     uint64
	Revisions []uint64
}

// Evidence is what a run's clients saw, and what the cluster holds at its end.
type Evidence struct {
	History      []porcupine.Operation
	Acknowledged []string
	Doubled      []string
	Keys         map[string]uint64 // their revisions
	Watches      []Watch
	Heard        map[proc.JobID]string // the output that each acknowledged job's client got
	Jobs         []JobEvidence
	Ledger       string
	Digests      map[string]api.StateDigest
	Strays       int
}

// Audit returns each way in which the evidence breaks a guarantee.
func (e *Evidence) Audit() (findings []string) {
	found := func(format string, args ...any) { findings = append(findings, fmt.Sprintf(format, args...)) }
	for _, check := range []func(func(string, ...any)){e.linearizable, e.durable, e.watched, e.results, e.exclusive, e.agreed} {
		check(found)
	}
	if e.Strays > 0 {
		found("%d processes of jobs were left running", e.Strays)
	}
	return findings
}

var registerModel = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		if write := input.(access).Write; write != "" {
			return true, write
		}
		return output == state, state
	},
}

func (e *Evidence) linearizable(found func(string, ...any)) {
	byKey := map[string][]porcupine.Operation{}
	for _, op := range e.History {
		key := op.Input.(access).Key
		byKey[key] = append(byKey[key], op)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		switch porcupine.CheckOperationsTimeout(registerModel, byKey[key], time.Minute) {
		case porcupine.Illegal:
			found("the history of key %s is not linearizable", key)
		case porcupine.Unknown:
			found("the history of key %s could not be checked in a minute", key)
		}
	}
}

func (e *Evidence) durable(found func(string, ...any)) {
	for _, key := range e.Acknowledged {
		if e.Keys[key] == 0 {
			found("the acknowledged write of %s is lost", key)
		}
	}
	for _, key := range e.Doubled {
		found("the write of %s took effect twice", key)
	}
	for _, id := range slices.Sorted(maps.Keys(e.Heard)) {
		if !slices.ContainsFunc(e.Jobs, func(job JobEvidence) bool { return job.ID == id }) {
			found("the acknowledged job %d is lost", id)
		}
	}
}

func (e *Evidence) watched(found func(string, ...any)) {
	written := slices.Sorted(maps.Values(e.Keys))
	for _, watch := range e.Watches {
		first, _ := slices.BinarySearch(written, watch.After+1)
		if !slices.Equal(watch.Revisions, written[first:min(first+len(watch.Revisions), len(written))]) {
			found("the watch from revision %d did not tell of each new key once, in order", watch.After)
		}
	}
}

func (e *Evidence) results(found func(string, ...any)) {
	for _, job := range e.Jobs {
		var want strings.Builder
		for _, task := range job.Tasks {
			fmt.Fprintln(&want, task.Rank, task.Attempt)
		}
		switch heard, attached := e.Heard[job.ID]; {
		case job.ExitCode != nil && *job.ExitCode == statusTorn:
			found("a fence of job %d let a rank through before all had entered", job.ID)
		case job.State != "done" || job.Done != job.Total:
			found("job %d is %s, with %d of %d done: %s", job.ID, job.State, job.Done, job.Total, job.Reason)
		case job.Output != want.String():
			found("the output of job %d is not that of each task's recorded attempt, once", job.ID)
		case attached && heard != job.Output:
			found("the client of job %d got other output than was recorded", job.ID)
		}
	}
}

func (e *Evidence) exclusive(found func(string, ...any)) {
	type attempt struct {
		task   string
		number int
		node   string
	}
	latest, keeperFrozen, excused := map[string]int{}, map[string]bool{}, map[attempt]bool{}
	for line := range strings.Lines(e.Ledger) {
		var a attempt
		switch _, err := fmt.Sscan(line, &a.task, &a.number, &a.node); {
		case err != nil:
			found("the ledger has the broken line %q", line)
		case a.task == frozen:
			keeperFrozen[a.node] = a.number == 1
		case keeperFrozen[a.node]: // nothing could pause it
			excused[a] = true
		case a.number < latest[a.task] && !excused[a]:
			found("attempt %d of task %s ran on %s after attempt %d had begun", a.number, a.task, a.node, latest[a.task])
			excused[a] = true // it is reported once
		}
		latest[a.task] = max(latest[a.task], a.number)
	}
}

func (e *Evidence) agreed(found func(string, ...any)) {
	names := slices.Sorted(maps.Keys(e.Digests))
	for _, name := range names {
		if first, own := e.Digests[names[0]], e.Digests[name]; own.Hash != first.Hash {
			found("%s has state %s at entry %d, but %s has %s at entry %d", name, own.Hash, own.Index, names[0], first.Hash, first.Index)
		}
	}
}
