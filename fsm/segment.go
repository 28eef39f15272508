package fsm

import (
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// Segment is a file of task output. Each holder has at least Size bytes of it on disk.
type Segment struct {
	ID      SegmentID       `codec:"id"`
	Size    int64           `codec:"size"`
	Holders []proc.MemberID `codec:"holders"`
	// Damage runs from the first to the last place that was found damaged in every copy.
	Damage *Stretch `codec:"damage,omitempty"`
}

// Stretch is the bytes of a segment from First to Last. A nil one is empty.
type Stretch struct {
	First int64 `codec:"first"`
	Last  int64 `codec:"last"`
}

// Overlaps reports whether it has any of the bytes from offset up to end.
func (s *Stretch) Overlaps(offset, end int64) bool {
	return s != nil && offset <= s.Last && s.First < end
}

func (s *Stretch) including(offset int64) *Stretch {
	if s == nil {
		return &Stretch{offset, offset}
	}
	return &Stretch{min(s.First, offset), max(s.Last, offset)}
}

// Segment returns a segment, if any result has been stored in it.
func (s *State) Segment(id SegmentID) (Segment, bool) { return s.segments.Get(id) }

// Segments yields every segment.
func (s *State) Segments() iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		s.segments.Scan(func(_ SegmentID, segment Segment) bool { return yield(segment) })
	}
}

// Holders returns the present nodes that have a segment.
func (s *State) Holders(id SegmentID) (nodes []*Node) {
	segment, _ := s.segments.Get(id)
	for _, member := range segment.Holders {
		if node := s.Member(member); node != nil && node.State.Present() {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Exposed returns the holder that should copy a segment, if fewer than two of
// its holders are up and undrained while another node is; else nil.
func (s *State) Exposed(id SegmentID) *Node {
	sound := func(n *Node) bool { return n.State == Up && n.Available() }
	holders := slices.DeleteFunc(s.Holders(id), func(n *Node) bool { return n.State != Up })
	if len(holders) == 0 || len(slices.DeleteFunc(slices.Clone(holders), func(n *Node) bool { return !sound(n) })) >= 2 {
		return nil
	}
	for node := range s.Nodes() {
		if sound(node) && !slices.Contains(holders, node) {
			return holders[0]
		}
	}
	return nil
}

// Hold says how much of a segment a member has: a new copy, or one found wanting.
type Hold struct {
	Segment SegmentID     `codec:"segment"`
	Member  proc.MemberID `codec:"member"`
	Size    int64         `codec:"size"`
	// Measured is set if Size is all that it has. A new copy may have grown since.
	Measured bool `codec:"measured"`
	// DamagedAt says instead that no member has the frame at this offset sound.
	DamagedAt *int64 `codec:"damagedat,omitempty"`
}

func (op *Hold) apply(s *State) Result {
	segment, ok := s.segments.Get(op.Segment)
	if !ok {
		return refuse(fault.NotFound, "the output has been pruned")
	}
	if op.DamagedAt != nil {
		segment.Damage = segment.Damage.including(*op.DamagedAt)
		s.segments.Set(segment.ID, segment)
		return Result{}
	}
	whole := op.Size >= segment.Size
	if whole || op.Measured {
		segment.Holders = slices.DeleteFunc(slices.Clone(segment.Holders), func(m proc.MemberID) bool { return m == op.Member })
	}
	if whole {
		segment.Holders = append(segment.Holders, op.Member)
	}
	s.segments.Set(segment.ID, segment)
	s.Reshuffled++
	s.touch()
	return Result{}
}
