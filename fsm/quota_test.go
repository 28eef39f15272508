package fsm

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

func TestFullStoreTakesOnlyWhatMakesRoom(t *testing.T) {
	s, large := &script{State: New(), t: t}, proc.ValueOf(make([]byte, 16<<20))
	put := func(key int) error { return (&Put{Target{Key: fmt.Sprint(key)}, large}).apply(s.State).Err() }
	for key := range 255 {
		must(0, put(key))
	}
	s.is(put(255), fault.Invalid)
	s.want("<nil> <nil> <nil>", put(0), (&Delete{Target{Key: "1"}}).apply(s.State).Err(), put(255))
}

func TestStoredSizeSurvivesASnapshot(t *testing.T) {
	s := newScript(t)
	s.ok(putting("k", "first"))
	s.ok(putting("k", "v"))
	s.want("107 107", s.dstore.size, must(Load(bytes.NewReader(saved(s.State)))).dstore.size)
}

func TestJobsAreLimited(t *testing.T) {
	s := &script{State: New(), t: t}
	job := new(Job)
	for id := range proc.JobID(MaxJobs) {
		s.jobs.byID.Load(id+1, job)
	}
	s.is(farming("", "x").apply(s.State).Err(), fault.Invalid)
}
