package fsm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

func (s *script) nodeMap() (nodes []string) {
	for node := range s.Nodes() {
		nodes = append(nodes, fmt.Sprintf("%d:%s:%v", node.Vpid, node.Name, node.State))
	}
	return nodes
}

func TestVpidsAreGrantedOnceAndKept(t *testing.T) {
	s := newScript(t)
	asking := func(name string, vpid proc.Vpid) *Join {
		op := joining(name, proc.MemberID(name), 1)
		op.Vpid = &vpid
		return op
	}
	s.ok(asking("c", 2))
	s.want("[2:c:up] true", s.nodeMap(), s.Node(0) == nil)
	s.ok(asking("a", 0))
	s.ok(asking("d", 2))
	s.ok(joining("e", "e", 1))
	s.ok(&Mark{ID: KeeperID{0, 1}, State: Lost})
	s.want("0", s.ok(asking("a", 1)).Node)
	s.want("[0:a:up 2:c:up 3:d:up 4:e:up]", s.nodeMap())
	s.refused(fault.Invalid, asking("f", MaxNodes))
	s.refused(fault.Invalid, joining("", "g", 1))
}

func TestWhoMayTakeANodesName(t *testing.T) {
	s := newScript(t, "a")
	s.refused(fault.Conflict, joining("a", "wiped", 2))
	s.ok(joining("a", "a", 2))       // the same data
	s.ok(joining("a", "renewed", 2)) // the same keeper
	heir := joining("a", "heir", 3)
	heir.Succeeds = "renewed"
	s.ok(heir)
	s.ok(&Mark{ID: KeeperID{0, 3}, State: Suspect})
	s.refused(fault.Conflict, joining("a", "wiped", 4))
	s.ok(&Mark{ID: KeeperID{0, 3}, State: Lost})
	s.refused(fault.Evicted, &Mark{ID: KeeperID{0, 3}, State: Up})
	s.ok(joining("a", "wiped", 4))
	s.want("[0:a:up] a true", s.nodeMap(), s.Member("wiped").Name, s.Member("heir") == nil)
}

func TestUpdateNode(t *testing.T) {
	s := newScript(t, "a")
	s.ok(&UpdateNode{ID: KeeperID{0, 1}, Aliases: []string{"login"}, CPUs: new(8)})
	s.want("[login] 4 8", s.Node(0).Aliases, s.Node(0).Slots, s.Node(0).CPUs)
	s.ok(&UpdateNode{ID: KeeperID{0, 1}, Slots: new(0)})
	s.want("[login] 0 8", s.Node(0).Aliases, s.Node(0).Slots, s.Node(0).CPUs)
	s.ok(&UpdateNode{ID: KeeperID{0, 1}, Aliases: []string{}})
	s.want("[]", s.Node(0).Aliases)
	s.refused(fault.Invalid, &UpdateNode{ID: KeeperID{0, 1}, Aliases: []string{"x"}, Slots: new(-1)})
	s.refused(fault.Evicted, &UpdateNode{ID: KeeperID{0, 2}, Slots: new(1)})
}

func TestResolve(t *testing.T) {
	nodes := []string{"w.a.test login", "w.b.test gpu.b.test", "x.a.test", "y x", "login2 y"}
	for name, want := range map[string]string{
		"w.a.test": nodes[0],
		"W.B.Test": nodes[1],
		"login":    nodes[0],
		"gpu":      nodes[1],
		"x":        nodes[3], // an alias before a first label
		"y":        nodes[3], // a name before an alias
		"w":        `the node name "w" is ambiguous: it fits both w.a.test and w.b.test`,
		"w.c.test": `no node is named "w.c.test"`,
		"w.a":      `no node is named "w.a"`,
	} {
		got, err := Resolve(name, nodes, func(node string) (string, []string) {
			names := strings.Fields(node)
			return names[0], names[1:]
		})
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAHeadsDecisionsEndWithItsTerm(t *testing.T) {
	s := newScript(t, "a", "b")
	s.ok(&Lead{"a", 2})
	s.ok(&Lead{"b", 3})
	s.ok(&Lead{"a", 2})
	s.want("b 3 [a]", s.Head, s.Term, s.Voters)
	s.refused(fault.Conflict, &Mark{ID: KeeperID{1, 1}, State: Lost, Term: 2})
	job := s.ok(&Submit{Spec{Apps: []App{{Argv: []string{"a.out"}}}}}).Job
	s.refused(fault.Conflict, &Start{Job: job, Map: proc.NewMap([]proc.Vpid{0}), Term: 2})
	s.ok(&Mark{ID: KeeperID{1, 1}, State: Lost, Term: 3})
	s.ok(&SetVoters{Voters: []proc.MemberID{"a"}, Standbys: []proc.MemberID{"c"}})
	s.want("true false true", s.KeepsLog("a"), s.KeepsLog("b"), s.KeepsLog("c"))
}

func TestShutdownLastsUntilTheNextLaunch(t *testing.T) {
	s := newScript(t, "a")
	job, submit := s.start(0, 0), &Submit{Spec{Apps: []App{{Argv: []string{"a.out"}}}}}
	s.ok(&Shutdown{})
	s.refused(fault.Invalid, submit)
	s.want("false", s.Stopped())
	s.tell(0, job, finished())
	s.want(`true cancelled 143 "the cluster was stopped"`, s.Stopped(), s.outcome(job))
	again := joining("a", "a", 2)
	s.ok(again)
	s.want("true", s.Stopping)
	again.Launch, again.NodeTimeout = 1, time.Minute
	s.ok(again)
	s.want("2 1m0s", s.ok(submit).Job, s.NodeTimeout)
}
