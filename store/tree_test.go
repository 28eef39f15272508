package store

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

func numbered(i int) proc.MemberID { return proc.MemberID(fmt.Sprint("m", i)) }

// largeState has 580 nodes, of which 7, 300 and 500 vote.
func largeState() *fsm.State {
	ops := []fsm.Op{&fsm.SetVoters{Voters: []proc.MemberID{numbered(7), numbered(300), numbered(500)}}}
	for i := range 580 {
		ops = append(ops, &fsm.Join{Info: fsm.NodeInfo{Name: string(numbered(i)), Member: numbered(i)}})
	}
	state := fsm.New()
	must(state.Apply(1, entryOf(ops...)))
	return state
}

func suspect(state *fsm.State, node proc.Vpid) {
	must(state.Apply(state.Index+1, entryOf(&fsm.Mark{ID: fsm.KeeperID{Node: node}, State: fsm.Suspect})))
}

func TestTreeShape(t *testing.T) {
	state := largeState()
	suspect(state, 1)
	head, children := numbered(300), map[proc.MemberID]int{}
	for node := range state.Nodes() {
		path := ancestors(state, head, node.Member)
		if node.Member == head && len(path) == 0 {
			continue
		}
		if len(path) == 0 || len(path) > 3 && node.State == fsm.Up || path[len(path)-1] != head || slices.Contains(path, node.Member) || slices.Contains(path, numbered(1)) {
			t.Fatalf("%s has the ancestors %v", node.Member, path)
		}
		if state.KeepsLog(node.Member) && len(path) != 1 {
			t.Errorf("voter %s is not a child of the head: %v", node.Member, path)
		}
		if children[path[0]]++; children[path[0]] > 8 {
			t.Fatalf("%s has more than 8 children", path[0])
		}
	}
}

func TestALossMovesFewInTheTree(t *testing.T) {
	before, after := largeState(), largeState()
	suspect(after, 20)
	moved := 0
	for i := range 300 {
		if ancestors(before, numbered(300), numbered(i))[0] != ancestors(after, numbered(300), numbered(i))[0] {
			moved++
		}
	}
	if moved != fanOut+1 {
		t.Errorf("%d nodes have a new parent; want the suspect and its children", moved)
	}
}

func TestNewcomersDoNotShareOneParent(t *testing.T) {
	state, children := largeState(), map[proc.MemberID]int{}
	for i := range 500 {
		children[ancestors(state, numbered(300), numbered(1000+i))[0]]++
	}
	if most := slices.Max(slices.Collect(maps.Values(children))); most > fanOut {
		t.Errorf("one daemon feeds %d newcomers", most)
	}
}
