package fsm

import "github.com/muster-hpc/muster/internal/fault"

// Every daemon holds the whole state, so a client that ran away would exhaust
// them all at once, and again at each restart.
const (
	// MaxStored bounds the size of all keys and values. Ranks' puts count, but are never refused.
	MaxStored = 4 << 30
	// MaxJobs bounds the jobs that have not been pruned.
	MaxJobs = 1_000_000
)

func (v stored) size(path string) int { return (&Item{Key: path, Value: v.value}).Size() }

// checkRoom lets through a write that takes no more than the value it replaces.
func (d *dstore) checkRoom(path string, next stored) error {
	if d.size+next.size(path) <= MaxStored {
		return nil
	}
	if last, ok := d.keys.Get(path); ok && next.size(path) <= last.size(path) {
		return nil
	}
	return fault.Invalid.Errorf("the store is at its limit of %d GiB; delete keys, or prune jobs", MaxStored>>30)
}

// checkRoom spares what running jobs start.
func (t *jobTable) checkRoom(spec *Spec) error {
	if t.byID.Len() < MaxJobs || spec.Parent != nil || spec.Spawner != nil {
		return nil
	}
	return fault.Invalid.Errorf("the cluster is at its limit of %d jobs; `muster prune` forgets those that have ended", MaxJobs)
}
