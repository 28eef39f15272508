package fsm

import "testing"

func TestReincarnationKeepsResultsAndFreesTheRest(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	s.ok(&Lead{"a", 2})
	s.lose(2)
	id := s.ok(farming("", "x y")).Job
	s.deal(id, 0, 2)
	s.end(id, 0, success, 0)
	before := s.farm(id).Hand(0).ID
	s.ok(&Reincarnate{})
	s.want("[0:a:left 1:b:left 2:c:lost] true [] D.", s.nodeMap(), s.Head == "", s.Voters, s.tasks(id))
	cut := s.farm(id).Latest(1)
	s.want("0 0", cut.Failures, cut.Deaths)

	s.ok(joining("d", "d", 1))
	s.deal(id, 3, 1)
	s.want("true", s.farm(id).Hand(3).ID > before+handGap)
	s.end(id, 3, success, 1)
	s.want("DD", s.tasks(id))
}

func TestRetireSparesNewAndKeptNodes(t *testing.T) {
	s := newScript(t, "gone", "kept")
	job := s.start(1, 0)
	newcomer := joining("new", "new", 1)
	newcomer.Launch, newcomer.Expected, newcomer.NodeTimeout = 1, 2, 30
	s.ok(newcomer)
	s.want("true false", s.Forming(s.Time), s.Forming(s.Time+31))
	s.ok(&Retire{Launch: 1, Keep: []string{"kept"}})
	s.want("[0:gone:left 1:kept:up 2:new:up] false pending", s.nodeMap(), s.Forming(s.Time), must(s.Job(job)).State)
}
