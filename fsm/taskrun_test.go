package fsm

import (
	"testing"

	"github.com/muster-hpc/muster/proc"
)

func TestOnlyADeadNodeCountsAgainstAParallelTask(t *testing.T) {
	other := KeeperID{Node: 1, Keeper: 1}
	for op, want := range map[Op]string{
		&Mark{ID: other, State: Lost}: "0 1", &Mark{ID: other, State: Left}: "0 0", &Drain{other.Node, Evicting}: "0 0",
	} {
		s := newScript(t, "a", "b")
		submit := farming("", "x")
		submit.Spec.Farm.Ranks = 1
		id := s.ok(submit).Job
		s.deal(id, 0, 1)
		run := s.ok(&Submit{Spec{Apps: submit.Spec.Apps, Parent: &Parent{Job: id, Ticket: 1}}}).Job
		s.ok(&Start{Job: run, Map: proc.NewMap([]proc.Vpid{other.Node})})
		s.ok(op)
		s.end(id, 0, failure, 0)
		s.want(want, s.farm(id).Latest(0).Failures, s.farm(id).Latest(0).Deaths)
	}
}
