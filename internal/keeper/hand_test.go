package keeper

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

// farm orders hand 1 to run one task at a time, and deals it some.
func (r *rig) farm(leaseUntil time.Duration, output string, tasks int) {
	order := HandOrder{Job: 1, Hand: 1, Limit: 1, Ticket: uint64(tasks)}
	must(r.obey(r.t.Context(), Orders{LeaseUntil: leaseUntil, Hands: []HandOrder{order}}))
	d := Dealing{Job: 1, Hand: 1, Spec: &fsm.Spec{
		Apps: []fsm.App{{Argv: []string{"a.out"}}}, Farm: &fsm.FarmSpec{Tasks: must(tasklist.ParseArray("1")), Output: output},
	}}
	for task := range tasks {
		d.Tasks = append(d.Tasks, Task{Ticket: uint64(task + 1), Task: proc.Rank(task), Values: []string{"1"}})
	}
	must(r.deal(r.t.Context(), d))
}

// awaitRelease waits for the next tickets that are given back.
func (r *rig) awaitRelease() []uint64 {
	for committed := uint64(0); ; committed++ {
		if released := must(r.journal.collect(r.t.Context(), committed)).News[0].Tasks.Released; released != nil {
			return released
		}
	}
}

func TestTasksThatWaitTooLongAreGivenBack(t *testing.T) {
	r := newRig(t)
	r.farm(time.Minute, "", 3)
	if released := r.awaitRelease(); !slices.Equal(released, []uint64{2, 3}) {
		t.Errorf("got back %v", released)
	}
	r.process(1).exit(0)
	r.working.Wait()
	r.expect("resume", "start 1")
}

func TestNoLeaseNoOutputFile(t *testing.T) {
	r, path := newRig(t), filepath.Join(t.TempDir(), "out")
	must(0, os.WriteFile(path, []byte("from another node"), 0o600))
	r.farm(0, path, 1)
	r.Leave()
	<-r.Left()
	if text := string(must(os.ReadFile(path))); text != "from another node" {
		t.Errorf("the file holds %q", text)
	}
}
