package fsm

import (
	"testing"

	"github.com/muster-hpc/muster/proc"
)

func TestCopyOfAGrownSegmentCountsForNothing(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	id := s.ok(farming("", "x y")).Job
	s.deal(id, 0, 2)
	printed := s.printing(id, 0, 200)
	s.end(id, 0, printed, 0)
	segment := printed.Output.Segment
	for _, step := range []struct {
		hold Hold
		want string
	}{
		{Hold{Member: "c", Size: 100}, "[a b] false"},
		{Hold{Member: "b", Size: 100}, "[a b] false"},
		{Hold{Member: "b", Size: 200, Measured: true}, "[a b] false"},
		{Hold{Member: "b", Size: 100, Measured: true}, "[a] true"},
		{Hold{Member: "c", Size: 200}, "[a c] false"},
	} {
		step.hold.Segment = segment
		s.ok(&step.hold)
		stored, _ := s.Segment(segment)
		s.want(step.want, stored.Holders, s.Exposed(segment) != nil)
	}
}

func TestRetryRunsOnlyTheTasksWhoseOutputIsDamaged(t *testing.T) {
	s := newScript(t, "a", "b")
	id := s.ok(farming("", "v w x y z")).Job
	s.deal(id, 0, 5)
	printed := Effort{Output: Extent{Segment: s.farm(id).Hand(0).ID.FirstSegment(), Stdout: 1, Stderr: 1}}
	for task := range proc.Rank(5) {
		s.end(id, 0, printed, task)
		switch o := printed.Output; task { // later results must not erase these
		case 1:
			s.ok(&Hold{Segment: o.Segment, DamagedAt: new(o.Offset + Framed(o.Stdout))})
		case 2:
			s.ok(&Hold{Segment: o.Segment, DamagedAt: &o.Offset})
		}
		printed.Output.Offset = printed.Output.End()
	}
	s.ok(&Retry{Job: id})
	s.want("D..DD", s.tasks(id))
}
