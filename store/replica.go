package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/wire"
)

// feedRetention bounds the recent entries kept for followers, in bytes. One
// that is further behind takes a snapshot.
const feedRetention = 24 << 20

// entry is a committed log entry. Raft's indexes have holes, where it stores
// entries of its own, so each names the one before it.
type entry struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Index, Prev uint64
	Data        wire.Borrowed
}

func (e *entry) size() int { return len(e.Data) + 128 }

// Replica is the one applier. Raft and the feed both deliver to it; whichever
// brings an entry first wins.
type Replica struct {
	applied notify.Signal
	changed notify.Signal // only when the state's Changed moves
	reached atomic.Uint64

	mu         sync.RWMutex
	state      *fsm.State
	recent     []entry // ends at state.Index
	recentSize int
	broken     error // an entry could not be applied, so no later one may be
}

func newReplica() *Replica { return &Replica{state: fsm.New()} }

// View calls read with the local state, which may be behind the head's. No
// entry is applied meanwhile, so read must be quick.
func (r *Replica) View(read func(*fsm.State)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	read(r.state)
}

// Header returns the local state's header.
func (r *Replica) Header() (header fsm.Header) {
	r.View(func(state *fsm.State) { header = state.Header })
	return header
}

// Index returns the index of the last entry applied.
func (r *Replica) Index() uint64 { return r.Header().Index }

// Await views the state after each entry until ready reports true.
func (r *Replica) Await(ctx context.Context, ready func(*fsm.State) bool) error {
	return r.applied.Until(ctx, func() (ok bool) {
		r.View(func(state *fsm.State) { ok = ready(state) })
		return ok
	})
}

// AwaitIndex waits until the entry at index has been applied.
func (r *Replica) AwaitIndex(ctx context.Context, index uint64) error {
	return r.Await(ctx, func(state *fsm.State) bool { return state.Index >= index })
}

// NextChange returns a channel that closes when a node, a job or the header
// next changes.
func (r *Replica) NextChange() <-chan struct{} { return r.changed.Next() }

// apply applies the entry that follows the state's last, and skips one that it
// has already, with no results.
func (r *Replica) apply(index uint64, data []byte) ([]fsm.Result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	prev := r.state.Index
	if index <= prev || r.broken != nil {
		return nil, r.broken
	}
	results, err := r.state.Apply(index, data)
	if err != nil {
		r.state, r.recent, r.recentSize = fsm.New(), nil, 0 // serve nothing from half an entry
		r.broken = err
		return nil, err
	}
	e := entry{Index: index, Prev: prev, Data: data}
	r.recent = append(r.recent, e)
	for r.recentSize += e.size(); r.recentSize > feedRetention; r.recent = r.recent[1:] {
		r.recentSize -= r.recent[0].size()
		r.recent[0] = entry{}
	}
	r.reached.Store(index)
	r.applied.Raise()
	if r.state.Changed == index {
		r.changed.Raise()
	}
	return results, nil
}

// restore replaces the state, unless the snapshot is no newer.
func (r *Replica) restore(snapshot *fsm.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if snapshot.Index > r.state.Index {
		r.state, r.recent, r.recentSize = snapshot, nil, 0
		r.reached.Store(snapshot.Index)
		r.applied.Raise()
		r.changed.Raise()
	}
}

// Fork returns a copy of the state that no later entry changes.
func (r *Replica) Fork() *fsm.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state.Fork()
}

// entriesAfter returns about limit bytes of the entries that follow index, or
// false if the first of them is no longer kept.
func (r *Replica) entriesAfter(index uint64, limit int) ([]entry, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if index >= r.state.Index {
		return nil, true
	}
	first, ok := slices.BinarySearchFunc(r.recent, index, func(e entry, index uint64) int { return cmp.Compare(e.Prev, index) })
	if !ok {
		return nil, false
	}
	end := first
	for ; end < len(r.recent) && limit > 0; end++ {
		limit -= r.recent[end].size()
	}
	return slices.Clone(r.recent[first:end]), true
}
