package store

// Applying reports whether an entry is being applied, for which a View would have to wait.
func (r *Replica) Applying() bool {
	if !r.mu.TryRLock() {
		return true
	}
	r.mu.RUnlock()
	return false
}
