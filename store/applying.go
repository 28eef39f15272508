package store

import "github.com/muster-hpc/muster/fsm"

// TryView is View, unless that would have to wait for an entry that is being applied.
func (r *Replica) TryView(read func(*fsm.State)) (viewed bool) {
	if !r.mu.TryRLock() {
		return false
	}
	defer r.mu.RUnlock()
	read(r.state)
	return true
}

// Applying reports whether an entry is being applied, for which a View would have to wait.
func (r *Replica) Applying() bool { return !r.TryView(func(*fsm.State) {}) }

// Reached is Index, without waiting for an entry that is being applied.
func (r *Replica) Reached() uint64 { return r.reached.Load() }
