package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/store"
)

const (
	// quorumPatience outlasts an election by Raft's timers, with a retry.
	quorumPatience = 2500 * time.Millisecond
	// stalePatience is how long a query waits for a head before it is answered without.
	stalePatience = time.Second
	// leastOutage is the least time without a head that ends a client's wait.
	leastOutage = 15 * time.Second
	pageRows    = 4096
	pageBytes   = 2 << 20
)

// whileMoving returns a context that ends once the local state has stood still
// for patience. A busy cluster thus slows its clients, and a dead one fails them.
func whileMoving(ctx context.Context, s *store.Store, patience time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	var mu sync.Mutex
	var timer *time.Timer
	index := s.Index()
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(patience, func() {
		mu.Lock()
		defer mu.Unlock()
		if now := s.Index(); now != index && ctx.Err() == nil {
			index = now
			timer.Reset(patience)
		} else {
			cancel()
		}
	})
	return ctx, func() {
		cancel()
		timer.Stop()
	}
}

// reader is the ways in which calls read the state.
type reader struct {
	store  *store.Store
	name   string
	member proc.MemberID
}

// sync makes the next view linearizable.
func (r reader) sync(ctx context.Context) error {
	ctx, cancel := whileMoving(ctx, r.store, quorumPatience)
	defer cancel()
	return r.store.Sync(ctx)
}

// syncOrStale is sync, except that with no head in reach it says that the view will be stale.
func (r reader) syncOrStale(ctx context.Context) (stale bool) {
	ctx, cancel := whileMoving(ctx, r.store, stalePatience)
	defer cancel()
	return r.store.Sync(ctx) != nil
}

// view reads the local state, unless that is empty for want of a head.
func view[T any](r reader, read func(*fsm.State) (T, error)) (result T, err error) {
	r.store.View(func(state *fsm.State) {
		if err = r.checkCopy(state); err == nil {
			result, err = read(state)
		}
	})
	return result, err
}

func (r reader) checkCopy(state *fsm.State) error {
	if state.Index == 0 {
		return fault.NoQuorum.Errorf("no quorum, and %s has no copy of the state yet", r.name)
	}
	return nil
}

// hold waits a while for ready, on behalf of a client that will ask again. It
// fails once there has been no head for so long that the client should give up.
func (r reader) hold(ctx context.Context, ready func(*fsm.State) bool) error {
	ctx, cancel := context.WithTimeout(ctx, keeper.Hold)
	defer cancel()
	if r.store.Await(ctx, ready) == nil {
		return nil
	}
	return r.checkOutage()
}

func (r reader) checkOutage() error {
	if limit := max(r.store.Header().NodeTimeout, leastOutage); r.store.SinceContact() > limit {
		return fault.NoQuorum.Errorf("no quorum: %s has not heard from a head for %v", r.name, limit)
	}
	return nil
}
