package head

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
)

// deaf reports whether most of the voters have stopped asking for their leases.
// A head that still leads them is then the one at fault: it reaches them, but they
// cannot reach it. Left in office, it would declare every other node lost.
func (r *roll) deaf(state *fsm.State) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	silent := 0
	for node := range state.Nodes() {
		if node.State == fsm.Suspect && slices.Contains(state.Voters, node.Member) && time.Since(r.presenceLocked(node.ID()).heard) > 2*RenewEvery(state.NodeTimeout) {
			silent++
		}
	}
	return len(state.Voters) > 1 && 2*silent > len(state.Voters)
}

func (r *roll) abdicateIfDeaf() {
	var deaf bool
	if r.store.View(func(state *fsm.State) { deaf = r.deaf(state) }); deaf {
		r.log.Warn("the other voters cannot reach this head, so it hands over")
		_ = r.office.Abdicate() // it is tried again at the next roll call
	}
}
