package head

import (
	"cmp"
	"math"
	"sort"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// load is some of a node's capacity. Ranks and tasks draw on the same cores: a
// rank takes its slot's share of the CPUs, and tasks their CPUs' share of the slots.
type load struct {
	ranks int
	tasks fsm.Resources
}

func (l *load) add(needs fsm.Resources, n int) {
	l.tasks.CPUs += n * needs.CPUs
	l.tasks.Memory += int64(n) * needs.Memory
	l.tasks.GPUs += n * needs.GPUs
}

func ceilDiv(a, b int) int { return (a + max(b, 1) - 1) / max(b, 1) }

func (l load) freeSlots(node *fsm.Node) int {
	return max(node.Slots-l.ranks-ceilDiv(l.tasks.CPUs*node.Slots, node.CPUs), 0)
}

// room returns how many more tasks with such needs fit.
func (l load) room(node *fsm.Node, needs fsm.Resources) int {
	if needs == (fsm.Resources{}) {
		return math.MaxInt32
	}
	return needs.FitIn(fsm.Resources{
		CPUs:   node.CPUs - l.tasks.CPUs - ceilDiv(l.ranks*node.CPUs, node.Slots),
		Memory: node.Memory - l.tasks.Memory,
		GPUs:   len(node.GPUs) - l.tasks.GPUs,
	})
}

// seat is a node while a plan is made.
type seat struct {
	*fsm.Node
	// actual is what may be running. planned counts the farms dealt so far at
	// their due shares, which they reach as others' tasks end.
	actual, planned load
	open            bool // up, undrained and in touch
	// A parallel job that must wait closes the nodes that it could use to later
	// ones, and if only tasks are in its way to farms, so that nothing starves it.
	noRuns, noTasks bool
}

// board is the nodes while a plan is made.
type board struct {
	state   *fsm.State
	now     time.Time
	seats   map[proc.Vpid]*seat
	order   []*seat
	settled bool // no node is in doubt
	forming bool // more nodes are expected
}

func newBoard(state *fsm.State, now time.Time, doubted map[proc.Vpid]bool) *board {
	b := &board{state: state, now: now, seats: map[proc.Vpid]*seat{}, settled: len(doubted) == 0, forming: state.Forming(now.UnixNano())}
	for node := range state.Nodes() {
		if node.State.Present() {
			s := &seat{Node: node, open: node.State == fsm.Up && node.Available() && !doubted[node.Vpid]}
			b.seats[node.Vpid], b.order = s, append(b.order, s)
		}
	}
	for job := range state.RunningJobs() {
		for _, part := range job.Run.Parts {
			if part.State == fsm.PartRunning {
				b.seats[part.Node].addRanks(job.Spec, part.Ranks)
			}
		}
		if job.Farm != nil {
			for _, hand := range job.Farm.Hands {
				width := hand.Width
				if job.Outcome.Cause != fsm.NoCause { // it will be dealt no more
					width = min(width, len(hand.Held))
				}
				b.seats[hand.Node].actual.add(job.Spec.Farm.NodeNeeds(), width)
			}
		}
	}
	return b
}

func (s *seat) addRanks(spec *fsm.Spec, n int) {
	s.actual.ranks += s.slotsFor(spec, n)
	s.planned.ranks += s.slotsFor(spec, n)
}

// slotsFor returns how many slots n ranks take: one each, or with PE their cores' share, if that is more.
func (s *seat) slotsFor(spec *fsm.Spec, n int) int {
	return max(n, ceilDiv(n*spec.Policy.Cores*s.Slots, cmp.Or(spec.Policy.CPUsOf(s.Shape), s.Slots)))
}

// ranksIn is the inverse of slotsFor.
func (s *seat) ranksIn(spec *fsm.Spec, slots int) int {
	return sort.Search(slots, func(n int) bool { return s.slotsFor(spec, n+1) > slots })
}

func (b *board) takes(s *seat, spec *fsm.Spec) bool {
	return s.open && s.HasTime(spec.Timeout, b.now.UnixNano())
}
