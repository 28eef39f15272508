package chaos

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/proc"
)

func sound() *Evidence {
	return &Evidence{
		History: []porcupine.Operation{
			{Input: access{"k", "a"}, Call: 1, Return: 2},
			{Input: access{"k", "b"}, Call: 3, Return: 4},
			{Input: access{Key: "k"}, Output: "b", Call: 5, Return: 6},
			{Input: access{Key: "other"}, Output: "", Call: 5, Return: 6},
		},
		Acknowledged: []string{"once/1"}, Keys: map[string]uint64{"once/1": 1, "once/2": 3, "once/3": 4},
		Watches: []Watch{{After: 1, Revisions: []uint64{3, 4}}}, Heard: map[proc.JobID]string{1: "0 0\n1 1\n"},
		Jobs: []JobEvidence{{
			Job:   client.Job{ID: 1, State: "done", Total: 2, Done: 2, ExitCode: new(0)},
			Tasks: []client.Process{{Rank: 0}, {Rank: 1, Attempt: 1}}, Output: "0 0\n1 1\n",
		}},
		Ledger:  "frozen 1 a\n1.1 0 b\n2.0 1 b\n2.0 0 a\nfrozen 0 a\n1.0 0 a\n1.1 1 c\n2.0 0 a\n",
		Digests: map[string]api.StateDigest{"node0": {Index: 9, Hash: "aa"}, "node1": {Index: 9, Hash: "aa"}},
	}
}

func TestTheAuditFindsEachBreach(t *testing.T) {
	if findings := sound().Audit(); findings != nil {
		t.Fatalf("sound evidence gave %q", findings)
	}
	for _, test := range []struct {
		want   string
		breach func(*Evidence)
	}{
		{"key k is not linearizable", func(e *Evidence) { e.History[2].Output = "a" }},
		{"once/1 is lost", func(e *Evidence) { delete(e.Keys, "once/1") }},
		{"watch from revision 1", func(e *Evidence) { e.Watches[0].Revisions = []uint64{4} }},
		{"watch from revision 1", func(e *Evidence) { e.Watches[0].Revisions = []uint64{3, 4, 4} }},
		{"client of job 1", func(e *Evidence) { e.Heard[1] = "0 0\n" }},
		{"once/2 took effect twice", func(e *Evidence) { e.Doubled = []string{"once/2"} }},
		{"job 1 is lost", func(e *Evidence) { e.Jobs = nil }},
		{"3 of 2 done", func(e *Evidence) { e.Jobs[0].Done++ }},
		{"job 1 is running", func(e *Evidence) { e.Jobs[0].State = "running" }},
		{"fence of job 1", func(e *Evidence) { e.Jobs[0].ExitCode = new(statusTorn) }},
		{"output of job 1", func(e *Evidence) { e.Jobs[0].Output += "1 1\n" }},
		{"output of job 1", func(e *Evidence) { e.Jobs[0].Output = "0 0\n1 0\n" }},
		{"attempt 0 of task 1.1 ran on b after attempt 1", func(e *Evidence) { e.Ledger += "1.1 0 b\n1.1 0 b\n" }},
		{"attempt 0 of task 1.0 ran on a after attempt 1", func(e *Evidence) { e.Ledger += "1.0 1 b\n1.0 0 a\n" }},
		{"node1 has state bb", func(e *Evidence) { e.Digests["node1"] = api.StateDigest{Index: 9, Hash: "bb"} }},
		{"2 processes", func(e *Evidence) { e.Strays = 2 }},
	} {
		e := sound()
		test.breach(e)
		if findings := e.Audit(); len(findings) != 1 || !strings.Contains(findings[0], test.want) {
			t.Errorf("got %q, want one finding of %q", findings, test.want)
		}
	}
}

func TestASeedRepeatsItsSchedule(t *testing.T) {
	schedule := func(seed uint64) (faults []Fault) {
		for _, fault := range (&Config{Seed: seed, Nodes: 5, NodeTimeout: time.Second}).schedule() {
			if faults = append(faults, fault); len(faults) == 50 {
				break
			}
		}
		return faults
	}
	if first := schedule(7); !slices.Equal(first, schedule(7)) || slices.Equal(first, schedule(8)) {
		t.Error("the schedule does not follow the seed")
	}
}
