package head

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
)

// dealer works out one farm's Deal.
type dealer struct {
	board *board
	job   *fsm.Job
	spec  *fsm.FarmSpec
	paces *paces
	// ceilings holds the nodes that may get tasks, with the most that each may run.
	ceilings map[proc.Vpid]int
	queued   [fsm.Lanes]int // not yet granted
	places   int            // how many tasks those nodes could run if they were idle
	budget   int            // how many more may run
	// Each node gets at most its share of the queue and the budget in one deal,
	// which spreads a small farm; the next deal gives out what is left.
	queueShare, budgetShare int
	grants                  []fsm.Grant
}

// dealers returns one for each running farm, and for as many at the front of each
// line as could have a task running at once, so a long queue costs no more than a short one.
func (b *board) dealers(paces *paces) (farms []*dealer) {
	for job := range b.state.RunningJobs() {
		if job.Farm != nil && job.Outcome.Cause == fsm.NoCause {
			farms = append(farms, newDealer(b, job, paces))
		}
	}
	for line := range b.state.QueuedFarms() {
		taken := 0
		for job := range line {
			if job.Outcome.Cause != fsm.NoCause {
				continue
			}
			d := newDealer(b, job, paces)
			if farms, taken = append(farms, d), taken+min(d.left(), 1); taken >= d.places {
				break
			}
		}
	}
	return farms
}

func newDealer(b *board, job *fsm.Job, paces *paces) *dealer {
	d := &dealer{board: b, job: job, spec: job.Spec.Farm, paces: paces, ceilings: map[proc.Vpid]int{}, queued: job.Queued()}
	slots := 0
	for _, node := range b.state.Eligible(job.Spec) {
		s := b.seats[node.Vpid]
		if slots += node.Slots; b.takes(s, job.Spec) && (load{}).room(s.Node, d.spec.NodeNeeds()) > 0 {
			d.ceilings[node.Vpid] = math.MaxInt32
			d.places += (load{}).room(s.Node, d.spec.Needs)
		}
	}
	for _, host := range job.Spec.Hosts {
		if host.Slots > 0 && d.ceilings[host.Node] > 0 && d.spec.Ranks == 0 {
			d.ceilings[host.Node] = max(host.Slots/d.spec.Needs.CPUs, 1)
		}
	}
	d.budget = cmp.Or(d.spec.MaxRunning, math.MaxInt32)
	if d.spec.Ranks > 0 {
		d.budget, d.places = min(d.budget, slots/d.spec.Ranks), slots/d.spec.Ranks
	}
	for _, hand := range job.Farm.Hands {
		d.budget -= hand.Width
	}
	if d.queued[fsm.Suspected]+d.queued[fsm.Accused] > 0 && !votersWhole(b) {
		// A task that kills nodes must not get a second voter before the first is replaced.
		d.queued[fsm.Suspected], d.queued[fsm.Accused] = 0, 0
	}
	return d
}

func votersWhole(b *board) bool {
	healthy := 0
	for _, s := range b.order {
		if s.State == fsm.Up && slices.Contains(b.state.Voters, s.Member) {
			healthy++
		}
	}
	quota, _ := membership.Quota(len(b.order))
	return healthy >= quota && healthy == len(b.state.Voters)
}

func (d *dealer) left() int {
	return d.queued[fsm.Clean] + d.queued[fsm.Suspected] + d.queued[fsm.Accused]
}

func (d *dealer) hand(node proc.Vpid) *fsm.Hand {
	if hand := d.job.Farm.Hand(node); hand != nil {
		return hand
	}
	return &fsm.Hand{Node: node}
}

// byPriority groups farms, highest first.
func byPriority(farms []*dealer) (classes [][]*dealer) {
	slices.SortFunc(farms, func(a, b *dealer) int {
		return cmp.Or(cmp.Compare(b.spec.Priority, a.spec.Priority), cmp.Compare(a.job.ID, b.job.ID))
	})
	for i, farm := range farms {
		if i == 0 || farm.spec.Priority != farms[i-1].spec.Priority {
			classes = append(classes, nil)
		}
		classes[len(classes)-1] = append(classes[len(classes)-1], farm)
	}
	return classes
}

// deferParallelTasks holds back farms whose tasks are parallel jobs while a
// higher priority has tasks waiting, as those jobs would otherwise jump the queue.
func deferParallelTasks(classes [][]*dealer) {
	outranked := false
	for _, class := range classes {
		for _, d := range class {
			if outranked && d.spec.Ranks > 0 {
				clear(d.ceilings)
			}
		}
		outranked = outranked || slices.ContainsFunc(class, func(d *dealer) bool { return d.left() > 0 && len(d.ceilings) > 0 })
	}
}

// deal shares the nodes among farms of one priority.
func (b *board) deal(farms []*dealer) (ops []fsm.Op) {
	for _, d := range farms {
		d.queueShare, d.budgetShare = ceilDiv(d.left(), len(d.ceilings)), ceilDiv(max(d.budget, 0), len(d.ceilings))
	}
	for i, s := range b.order {
		// Wide tasks choose first, or narrow ones would leave them no room. Equals
		// take turns from node to node.
		turn := slices.Concat(farms[i%len(farms):], farms[:i%len(farms)])
		slices.SortStableFunc(turn, func(a, b *dealer) int { return cmp.Compare(b.spec.Needs.CPUs, a.spec.Needs.CPUs) })
		for j, due := range s.divide(turn) {
			turn[j].fill(s, due)
		}
	}
	for _, d := range farms {
		if grants := d.finish(); len(grants) > 0 {
			ops = append(ops, &fsm.Deal{Job: d.job.ID, Term: b.state.Term, Grants: grants})
		}
	}
	return ops
}

// divide returns how many tasks each farm is due to run on the node.
func (s *seat) divide(farms []*dealer) []int {
	due, demand := make([]int, len(farms)), make([]int, len(farms))
	for i, d := range farms {
		demand[i] = d.demand(s)
	}
	for moved := true; moved; {
		moved = false
		for i, d := range farms {
			room := s.planned.room(s.Node, d.spec.NodeNeeds())
			if n := min(demand[i]-due[i], room, max(room/(2*len(farms)-1), 1)); n > 0 {
				s.planned.add(d.spec.NodeNeeds(), n)
				due[i], moved = due[i]+n, true
			}
		}
	}
	return due
}

func (d *dealer) demand(s *seat) int {
	hand := d.hand(s.Vpid)
	switch {
	case s.noTasks && d.spec.Ranks == 0, !s.Available(), d.job.Farm.IsAside(s.Vpid), !s.HasTime(d.job.Spec.Timeout, d.board.now.UnixNano()):
		return 0
	case d.ceilings[s.Vpid] == 0:
		return min(hand.Limit, len(hand.Held))
	}
	return min(len(hand.Held)+min(d.queueShare, d.left()), hand.Width+max(min(d.budgetShare, d.budget), 0), d.ceilings[s.Vpid])
}

// fill raises or lowers a hand's limit towards its due, and gives it a task for each free place.
func (d *dealer) fill(s *seat, due int) {
	hand := d.hand(s.Vpid)
	grant := fsm.Grant{Node: s.Vpid, Limit: min(due, hand.Width+s.actual.room(s.Node, d.spec.NodeNeeds()))}
	if d.ceilings[s.Vpid] > 0 {
		d.take(&grant, hand, grant.Limit)
	}
	grant.Limit = min(grant.Limit, len(hand.Held)+taken(&grant))
	if wider := grant.Limit - hand.Width; wider > 0 {
		s.actual.add(d.spec.NodeNeeds(), wider)
		d.budget -= wider
	}
	d.grants = append(d.grants, grant)
}

func taken(grant *fsm.Grant) int {
	return grant.Take[fsm.Clean] + grant.Take[fsm.Suspected] + grant.Take[fsm.Accused]
}

// take tops a hand up to so many tasks. Those under which a node was lost are
// spread out, and after a second loss kept apart, so that the one which kills
// nodes can be told from its neighbours.
func (d *dealer) take(grant *fsm.Grant, hand *fsm.Hand, upTo int) {
	allowed := [fsm.Lanes]int{fsm.Clean: math.MaxInt32, fsm.Suspected: grant.Limit, fsm.Accused: 1}
	if d.queued[fsm.Suspected]+d.queued[fsm.Accused] > 0 {
		for _, held := range hand.Held {
			allowed[d.job.Farm.LaneOf(held.Task)]--
		}
	}
	for _, lane := range []fsm.Lane{fsm.Accused, fsm.Suspected, fsm.Clean} {
		n := max(min(upTo-len(hand.Held)-taken(grant), allowed[lane]-grant.Take[lane], d.queued[lane]), 0)
		grant.Take[lane] += n
		d.queued[lane] -= n
	}
}

// finish gives nodes tasks ahead of need, now that every free place has had
// its turn, and returns the grants that change something.
func (d *dealer) finish() []fsm.Grant {
	spare := ceilDiv(d.left(), 2*len(d.ceilings))
	for i := range d.grants {
		grant := &d.grants[i]
		hand := d.hand(grant.Node)
		if d.ceilings[grant.Node] > 0 && grant.Limit > 0 && grant.Limit >= hand.Width && len(hand.Doubtful) == 0 && d.spec.Ranks == 0 {
			d.take(grant, hand, grant.Limit+min(d.paces.ahead(hand), spare))
		}
	}
	return slices.DeleteFunc(d.grants, func(grant fsm.Grant) bool { return taken(&grant) == 0 && grant.Limit == d.hand(grant.Node).Limit })
}
