package store

// Applying reports whether an entry is being applied, for which a View would have to wait.
func (r *Replica) Applying() bool {
	if !r.mu.TryRLock() {
		return true
	}
	r.mu.RUnlock()
	return false
}

// Reached is Index, without waiting for an entry that is being applied.
func (r *Replica) Reached() uint64 { return r.reached.Load() }
