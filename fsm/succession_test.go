package fsm

import (
	"bytes"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

func TestHeirTakesResultsAndRunningTasksByContent(t *testing.T) {
	s := newScript(t, "a")
	old := s.ok(farming("n", "done failed wanted dropped unwanted queued")).Job
	s.deal(old, 0, 5)
	s.end(old, 0, success, 0)
	s.end(old, 0, failure, 1)
	heir := s.ok(farming("n", "new queued dropped wanted failed done")).Job
	s.want("..AA.D true false", s.tasks(heir), s.Wanted(must(s.Job(old)), 3), s.Wanted(must(s.Job(old)), 5))
	s.end(old, 0, success, 2)
	s.end(old, 0, Effort{Ending: Interrupted}, 3, 4)
	s.want(`...D.D cancelled 1 "replaced by job 2"`, s.tasks(heir), s.outcome(old))
}

func TestRepeatsGoByCount(t *testing.T) {
	s := newScript(t, "a")
	old := s.ok(farming("n", "y x x")).Job
	s.deal(old, 0, 3)
	s.end(old, 0, success, 0, 1, 2)
	s.want("D", s.tasks(s.ok(farming("n", "x")).Job))
	s.want("D.D", s.tasks(s.ok(farming("n", "x x x")).Job))
	s.want("..", s.tasks(s.ok(farming("other", "x y")).Job))
}

// Tasks with one command can still differ, by $MUSTER_TASK.
func TestEqualTasksKeepTheirPlaces(t *testing.T) {
	s := newScript(t, "a")
	old := s.ok(farming("n", "x x x x x")).Job
	s.deal(old, 0, 4)
	s.end(old, 0, failure, 0)
	s.end(old, 0, success, 1, 3)
	second := s.ok(farming("n", "x x x x x")).Job
	s.want(".DAD.", s.tasks(second))
	s.deal(second, 0, 2)
	s.end(second, 0, success, 4)
	s.want("ADADD.", s.tasks(s.ok(farming("n", "x x x x x x")).Job))
}

func TestAnotherCommandOrOutputIsAnotherTask(t *testing.T) {
	for _, change := range []func(*Spec){
		func(spec *Spec) { spec.Apps[0].Argv = []string{"b.out"} },
		func(spec *Spec) { spec.Farm.Output = "{}" },
	} {
		s := newScript(t, "a")
		old := s.ok(farming("n", "x")).Job
		s.deal(old, 0, 1)
		s.end(old, 0, success, 0)
		changed := farming("n", "x")
		change(&changed.Spec)
		s.want(".", s.tasks(s.ok(changed).Job))
	}
}

// Digesting the script for each task would take 400 GB.
func TestLongScriptIsNotHashedForEachTask(t *testing.T) {
	state := New()
	for _, array := range []string{"1-200000", "0-200000"} {
		op := farming("n", "x")
		op.Spec.Apps[0].Argv, op.Spec.Farm.Tasks = []string{"sh", strings.Repeat(":", 2<<20) + "{}"}, must(tasklist.ParseArray(array))
		must(0, op.apply(state).Err())
	}
	(&script{t: t}).want("cancelled", must(state.Job(1)).State)
}

func TestUnchangedFarmIsNotHashed(t *testing.T) {
	s := newScript(t)
	old, heir := s.ok(farming("n", "x y")).Job, s.ok(farming("n", "x y")).Job
	s.want("true", must(Load(bytes.NewReader(saved(s.State)))).indexTwins(must(s.Job(heir)), []proc.JobID{old}).classes == nil)
}

func TestReplacedFarmIsRetriedOnlyOnceItsHeirsArePruned(t *testing.T) {
	s := newScript(t, "a")
	first := s.ok(farming("n", "x y")).Job
	s.deal(first, 0, 1)
	second := s.ok(farming("n", "x y")).Job
	s.deal(second, 0, 1)
	third := s.ok(farming("n", "z")).Job
	s.end(first, 0, failure, 0)
	s.end(second, 0, failure, 1)
	s.cancel(third)
	s.refused(fault.Invalid, &Retry{second})
	s.ok(&Prune{Jobs: []proc.JobID{third}})
	s.refused(fault.Invalid, &Retry{first})
	s.ok(&Retry{second})
	s.deal(second, 0, 2)
	s.end(second, 0, success, 0, 1)
	s.want("DD", s.tasks(second))
}
