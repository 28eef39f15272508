package head

import (
	"maps"
	"math"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/keeper"
)

// maxAhead bounds the tasks that a node holds beyond those it runs.
const maxAhead = 8192

// paces is what the head has seen of each hand lately. A new head learns it afresh.
type paces struct {
	now   time.Time
	hands map[fsm.HandID]*pace
}

type pace struct {
	at         time.Time
	succeeded  int
	recent     float64 // successes, each fading over keeper.Horizon
	doubtSince time.Time
}

func (p *paces) advance(now time.Time) {
	if p.hands == nil {
		p.hands = map[fsm.HandID]*pace{}
	}
	if now.Unix() != p.now.Unix() {
		maps.DeleteFunc(p.hands, func(_ fsm.HandID, old *pace) bool { return now.Sub(old.at) > time.Minute })
	}
	p.now = now
}

func (p *paces) of(hand *fsm.Hand) *pace {
	pc := p.hands[hand.ID]
	if pc == nil {
		pc = &pace{at: p.now, succeeded: hand.Succeeded}
		p.hands[hand.ID] = pc
	}
	pc.recent = pc.recent*math.Exp(-float64(p.now.Sub(pc.at))/float64(keeper.Horizon)) + float64(hand.Succeeded-pc.succeeded)
	pc.at, pc.succeeded = p.now, hand.Succeeded
	if len(hand.Doubtful) == 0 || pc.doubtSince.IsZero() {
		pc.doubtSince = p.now
	}
	return pc
}

// ahead returns about as many tasks as the node gets through in keeper.Horizon.
// That is none for long tasks, to which a commit's delay is nothing, and which
// would only wait behind others while another node might be idle.
func (p *paces) ahead(hand *fsm.Hand) int {
	return min(max(int(p.of(hand).recent)-hand.Limit, 0), maxAhead)
}
