// Package head holds what only the head does: grant leases, judge nodes,
// choose voters and start jobs. Each duty compares the state with the world
// and proposes the difference, so a new head simply begins again.
package head

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/store"
	"github.com/muster-hpc/muster/transport"
)

// Renew asks for a lease, and returns the index that the node must apply before using it.
const Renew transport.Method[fsm.KeeperID, uint64] = "lease"

// LeaseTime is how long a lease runs from its request. The rest of the node
// timeout is the margin between a node's pausing and its being declared lost.
func LeaseTime(nodeTimeout time.Duration) time.Duration { return nodeTimeout * 2 / 3 }

// RenewEvery is how often a node asks for a lease.
func RenewEvery(nodeTimeout time.Duration) time.Duration { return nodeTimeout / 6 }

// Head performs the head's duties whenever its daemon leads.
type Head struct {
	Store *store.Store
	// Vanished returns the members that gossip takes for dead.
	Vanished func() map[proc.MemberID]bool
	Log      *slog.Logger

	roll atomic.Pointer[roll]
}

// Register answers the head's calls on mux.
func (h *Head) Register(mux *transport.Mux) {
	Renew.Handle(mux, func(ctx context.Context, id fsm.KeeperID) (uint64, error) {
		r := h.roll.Load()
		if r == nil || r.office.Context().Err() != nil {
			return 0, fault.NotHead
		}
		return r.renew(ctx, id, transport.Caller(ctx))
	})
}

// Lead starts the duties for one term.
func (h *Head) Lead(office *store.Office) {
	t := term{h.Store, office, h.Log}
	r := newRoll(t, h.Vanished)
	for last := h.roll.Load(); last == nil || last.office.Term < office.Term; last = h.roll.Load() {
		h.roll.CompareAndSwap(last, r)
	}
	go r.watch()
	go t.repeat((&electorate{term: t}).keepVoters, nil)
	go t.repeat((&scheduler{term: t, roll: r}).schedule, &r.settled)
}

// term is what every duty works with.
type term struct {
	store  *store.Store
	office *store.Office
	log    *slog.Logger
}

const (
	idle       = time.Hour
	retryAfter = 100 * time.Millisecond
)

// repeat runs a duty whenever the state changes, also is raised, or the time
// that the duty returned has passed, until the term ends.
func (t term) repeat(duty func(context.Context) (time.Duration, error), also *notify.Signal) {
	for ctx := t.office.Context(); ctx.Err() == nil; {
		changed := t.store.NextChange()
		var raised <-chan struct{}
		if also != nil {
			raised = also.Next()
		}
		wait, err := duty(ctx)
		if err != nil && ctx.Err() == nil {
			t.log.Warn("head", "error", err)
			wait = retryAfter
		}
		timer := time.NewTimer(wait)
		select {
		case <-changed:
		case <-raised:
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}
