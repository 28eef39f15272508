package fsm

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

// MaxNodes bounds vpids.
const MaxNodes = 1 << 20

// NodeState is the head's verdict on a node.
type NodeState uint8

// The states of a node.
const (
	Up      NodeState = iota
	Suspect           // silent: it keeps its work, but gets no more
	Lost              // silent for the node timeout
	Left              // said that it was going
)

func (s NodeState) String() string { return [...]string{"up", "suspect", "lost", "left"}[s] }

// Present reports whether the node may still be running what it was given.
func (s NodeState) Present() bool { return s <= Suspect }

// NodeInfo is what a daemon says about itself.
type NodeInfo struct {
	Name    string        `codec:"name"`
	Aliases []string      `codec:"aliases"`
	Member  proc.MemberID `codec:"member"`
	Arch    string        `codec:"arch"`
	Version string        `codec:"version"` // of its daemon
	Slots   int           `codec:"slots"`
	CPUs    int           `codec:"cpus"`
	Memory  int64         `codec:"mem"`
	GPUs    []string      `codec:"gpus"`
	Shape   place.Shape   `codec:"shape,omitempty"`
	// Deadline is when its allocation ends, in Unix nanoseconds, or 0.
	Deadline int64  `codec:"deadline"`
	Addr     string `codec:"addr"`
	// Others are further addresses of the same port, for hosts that have several.
	Others []string `codec:"others"`
	// Shared is set if the node sees the directory that its cluster was launched from.
	Shared    bool   `codec:"shared"`
	DataDir   string `codec:"dir"`
	Scratch   string `codec:"scratch"` // holds its jobs' temporary directories
	PID       int    `codec:"pid"`
	KeeperPID int    `codec:"keeperpid"`
	// Keeper is random for each run of the keeper, and outlives its daemons.
	Keeper uint64 `codec:"keeper"`
}

// Node is an entry of the node map.
type Node struct {
	NodeInfo
	Vpid   proc.Vpid `codec:"vpid"`
	State  NodeState `codec:"state"`
	Launch uint64    `codec:"launch"` // in which it last joined
	Drain  Drainage  `codec:"drain"`
	// Trouble says why it cannot keep the log, if it cannot.
	Trouble string `codec:"trouble,omitempty"`
	// Reported counts the news applied from this keeper.
	Reported uint64 `codec:"reported"`
}

// Available reports whether the node takes new work, now or once it is heard from.
func (n *Node) Available() bool { return n.State.Present() && n.Drain == Undrained }

// Capacity returns what the node has for tasks.
func (n *Node) Capacity() Resources { return Resources{n.CPUs, n.Memory, len(n.GPUs)} }

// HasTime reports whether work with a time limit, started now, would end before the node's allocation.
func (n *Node) HasTime(limit time.Duration, now int64) bool {
	return n.Deadline == 0 || limit == 0 || now+int64(limit) <= n.Deadline
}

// Nodes yields the nodes in order of vpid.
func (s *State) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for i := range s.nodes {
			if s.nodes[i].Name != "" && !yield(&s.nodes[i]) {
				return
			}
		}
	}
}

// Node returns the node with that vpid, or nil.
func (s *State) Node(vpid proc.Vpid) *Node {
	if int(vpid) >= len(s.nodes) || s.nodes[vpid].Name == "" {
		return nil
	}
	return &s.nodes[vpid]
}

// nodeIndex finds nodes, as every daemon does for each report of output. It is derived.
type nodeIndex struct {
	byName   btree.Map[string, proc.Vpid]
	byMember btree.Map[proc.MemberID, proc.Vpid]
}

func (x *nodeIndex) add(node *Node) {
	x.byName.Set(node.Name, node.Vpid)
	x.byMember.Set(node.Member, node.Vpid)
}

// Member returns the node that is that member, or nil.
func (s *State) Member(member proc.MemberID) *Node {
	if vpid, ok := s.vpids.byMember.Get(member); ok {
		return &s.nodes[vpid]
	}
	return nil
}

// Resolve picks the candidate that a user means by name: the one with that
// name, else with that alias, else with that first label, in any letter case.
func Resolve[T any](name string, candidates []T, names func(T) (string, []string)) (T, error) {
	same := func(other string) bool { return strings.EqualFold(other, name) }
	short := func(other string) bool {
		label, _, _ := strings.Cut(other, ".")
		return same(label)
	}
	var found T
	for _, matches := range []func(string, []string) bool{
		func(own string, _ []string) bool { return same(own) },
		func(_ string, aliases []string) bool { return slices.ContainsFunc(aliases, same) },
		func(own string, aliases []string) bool { return short(own) || slices.ContainsFunc(aliases, short) },
	} {
		var matched []string
		for _, candidate := range candidates {
			if own, aliases := names(candidate); matches(own, aliases) {
				found, matched = candidate, append(matched, own)
			}
		}
		if len(matched) == 1 {
			return found, nil
		}
		if len(matched) > 1 {
			return found, fault.Invalid.Errorf("the node name %q is ambiguous: it fits both %s and %s", name, matched[0], matched[1])
		}
	}
	return found, fault.Invalid.Errorf("no node is named %q", name)
}

// Join enters a node in the map, or brings it back. A daemon sends it whenever
// it starts, so it is also how the contact address changes.
type Join struct {
	Info NodeInfo `codec:"info"`
	// Vpid is granted if the name is new and the number is free; nil takes the next.
	Vpid   *proc.Vpid `codec:"vpid"`
	Launch uint64     `codec:"launch"`
	// Succeeds is an earlier member of this name that the sender has seen dead.
	Succeeds proc.MemberID `codec:"succeeds"`
	// NodeTimeout and Expected count if this is the first node of its launch.
	Expected    int           `codec:"expected"`
	NodeTimeout time.Duration `codec:"timeout"`
}

func (op *Join) apply(s *State) Result {
	if op.Info.Name == "" {
		return refuse(fault.Invalid, "a node needs a name")
	}
	node := s.named(op.Info.Name)
	// The same data, which is locked, or the same keeper proves that the node's
	// earlier self is not still running somewhere else. So does a later launch,
	// which begins only once the last has stopped.
	if node != nil && node.State.Present() && op.Launch <= node.Launch &&
		node.Member != op.Info.Member && node.Keeper != op.Info.Keeper && node.Member != op.Succeeds {
		return refuse(fault.Conflict, "another daemon is named %s, at %s, and has not been declared lost", node.Name, node.Addr)
	}
	what := "joined"
	if node != nil && node.State.Present() && node.Keeper == op.Info.Keeper {
		what = "has a new daemon"
	}
	if node == nil {
		if node = s.claim(op.Vpid); node == nil {
			return refuse(fault.Invalid, "a cluster holds at most %d nodes", MaxNodes)
		}
	} else if node.Keeper != op.Info.Keeper {
		ending := NodeDied
		if node.Launch < op.Launch { // the whole cluster went, which is no task's doing
			ending = Interrupted
		}
		s.release(node, "restarted", ending)
		if node.Reported = 0; node.State == Left || node.Launch < op.Launch { // a drain does not outlast what it was for
			node.Drain = Undrained
		}
	}
	s.vpids.byMember.Delete(node.Member)
	node.NodeInfo, node.State = op.Info, Up
	s.vpids.add(node)
	if op.Launch > s.Launch {
		s.Launch, s.Stopping, s.NodeTimeout = op.Launch, false, op.NodeTimeout
		s.Launched, s.Expected = s.Time, op.Expected
	}
	node.Launch = s.Launch
	s.record(NodeEvent, node.Name, 0, "%s %s", node.Name, what)
	s.Reshuffled++
	s.touch()
	return Result{Node: node.Vpid}
}

func (s *State) named(name string) *Node {
	if vpid, ok := s.vpids.byName.Get(name); ok {
		return &s.nodes[vpid]
	}
	return nil
}

func (s *State) claim(wanted *proc.Vpid) *Node {
	vpid := proc.Vpid(len(s.nodes))
	if wanted != nil && s.Node(*wanted) == nil {
		vpid = *wanted
	}
	if vpid >= MaxNodes {
		return nil
	}
	for len(s.nodes) <= int(vpid) {
		s.nodes = append(s.nodes, Node{})
	}
	s.nodes[vpid].Vpid = vpid
	return &s.nodes[vpid]
}

// KeeperID names one run of one node's keeper.
type KeeperID struct {
	Node   proc.Vpid `codec:"n"`
	Keeper uint64    `codec:"k"`
}

// ID returns the identity of the node's latest keeper.
func (n *Node) ID() KeeperID { return KeeperID{n.Vpid, n.Keeper} }

// Holder returns the node if that keeper is its current one and is present.
func (s *State) Holder(id KeeperID) (*Node, error) {
	node := s.Node(id.Node)
	if node == nil || node.Keeper != id.Keeper || !node.State.Present() {
		return nil, fault.Evicted.Errorf("the node with vpid %d has been declared lost or has restarted", id.Node)
	}
	return node, nil
}

// UpdateNode changes what a node offers. Nil fields stay as they are.
type UpdateNode struct {
	ID      KeeperID `codec:"id"`
	Aliases []string `codec:"aliases"`
	Slots   *int     `codec:"slots"`
	CPUs    *int     `codec:"cpus"`
	Trouble *string  `codec:"trouble"`
}

func (op *UpdateNode) apply(s *State) Result {
	node, err := s.Holder(op.ID)
	if err != nil {
		return refuseWith(err)
	}
	if op.Slots != nil && *op.Slots < 0 || op.CPUs != nil && *op.CPUs < 0 {
		return refuse(fault.Invalid, "a node cannot have fewer than 0 slots or CPUs")
	}
	if op.Aliases != nil {
		node.Aliases = op.Aliases
	}
	if op.Slots != nil {
		node.Slots = *op.Slots
	}
	if op.CPUs != nil {
		node.CPUs = *op.CPUs
	}
	if op.Trouble != nil && *op.Trouble != node.Trouble {
		if node.Trouble = *op.Trouble; node.Trouble == "" {
			s.record(NodeEvent, node.Name, 0, "%s can keep the log again", node.Name)
		} else {
			s.record(NodeEvent, node.Name, 0, "%s cannot keep the log: %s", node.Name, node.Trouble)
		}
	}
	s.touch()
	return Result{}
}

// Mark changes the state of a present node. Only Join undoes Lost or Left.
type Mark struct {
	ID    KeeperID  `codec:"id"`
	State NodeState `codec:"state"`
	// Term is that of the head whose verdict this is, or 0 from the node itself.
	// A later head may have renewed the lease, so the verdict ends with its term.
	Term uint64 `codec:"term"`
}

func (op *Mark) apply(s *State) Result {
	node, err := s.Holder(op.ID)
	switch {
	case err != nil:
		return refuseWith(err)
	case op.State > Left:
		return refuse(fault.Invalid, "no node state has the number %d", op.State)
	case op.Term != 0 && op.Term != s.Term:
		return refuse(fault.Conflict, "the verdict is from an earlier head")
	}
	node.State = op.State
	s.record(NodeEvent, node.Name, 0, "%s %s", node.Name, [...]string{Up: "is up again", Suspect: "is suspect", Lost: "was lost", Left: "left"}[op.State])
	s.Reshuffled++
	s.touch()
	switch op.State {
	case Lost:
		s.release(node, "was lost", NodeDied)
	case Left:
		s.release(node, "left the cluster", Interrupted)
	}
	return Result{}
}
