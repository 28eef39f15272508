package fsm

import (
	"testing"

	"github.com/muster-hpc/muster/internal/fault"
)

func TestOnlyAForcedDrainStopsJobs(t *testing.T) {
	s := newScript(t, "a", "b")
	here, elsewhere := s.start(0, 0), s.start(0, 1)
	s.ok(&Drain{0, Draining})
	s.want(`false running 0 ""`, s.Node(0).Available(), s.outcome(here))
	s.ok(&Drain{0, Evicting})
	s.tell(0, here, finished())
	s.want(`failed 125 "node a was drained" running 0 ""`, s.outcome(here), s.outcome(elsewhere))
	s.ok(&Drain{0, Undrained})
	s.want("true", s.Node(0).Available())
	s.refused(fault.Invalid, &Drain{2, Draining})
	s.refused(fault.Invalid, &Drain{0, Evicting + 1})
}

func TestDrainLastsUntilTheNodeHasLeft(t *testing.T) {
	s := newScript(t, "a")
	s.ok(&Drain{0, Draining})
	s.ok(joining("a", "a", 2))
	s.want("false", s.Node(0).Available())
	s.ok(&Mark{ID: s.Node(0).ID(), State: Left})
	s.ok(joining("a", "a", 3))
	s.want("true", s.Node(0).Available())
}
