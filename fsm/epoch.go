package fsm

import "slices"

// handGap skips the hands that may have been made after a checkpoint, whose
// files must not pass for those of new ones.
const handGap = 1 << 16

// Reincarnate begins a new epoch from a checkpoint: every node has left, and
// the voters are whoever leads next.
type Reincarnate struct{}

func (*Reincarnate) apply(s *State) Result {
	for node := range s.Nodes() {
		if node.State.Present() {
			node.State = Left
			s.release(node, "left with the end of its allocation", Interrupted)
		}
	}
	s.Head, s.Voters, s.Standbys = "", nil, nil
	s.LastHand += handGap
	s.record(ClusterEvent, "", 0, "the cluster resumed from its checkpoint")
	s.Reshuffled++
	s.touch()
	return Result{}
}

// Forming reports whether nodes of the current launch may still be on their way.
func (s *State) Forming(now int64) bool {
	if now > s.Launched+int64(s.NodeTimeout) {
		return false
	}
	joined := 0
	for node := range s.Nodes() {
		if node.Launch == s.Launch {
			joined++
		}
	}
	return joined < s.Expected
}

// Retire says that the nodes of earlier launches which are not in Keep will not
// be back, so that their work need not wait for the node timeout.
type Retire struct {
	Launch uint64   `codec:"launch"`
	Keep   []string `codec:"keep"`
}

func (op *Retire) apply(s *State) Result {
	for node := range s.Nodes() {
		if node.State.Present() && node.Launch < op.Launch && !slices.Contains(op.Keep, node.Name) {
			node.State = Left
			s.release(node, "is not part of the cluster since it was resumed", Interrupted)
		}
	}
	s.Expected = 0
	s.Reshuffled++
	s.touch()
	return Result{}
}
