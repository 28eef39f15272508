package fsm

import "testing"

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
