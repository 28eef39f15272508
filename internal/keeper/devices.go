package keeper

import (
	"context"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/notify"
)

// devices hands out the node's GPUs. The head counts them; a task waits here
// only for one whose last user is still being killed.
type devices struct {
	freed notify.Signal

	mu   sync.Mutex
	free []string
}

func (d *devices) take(ctx context.Context, n int) (taken []string, err error) {
	if n == 0 {
		return nil, nil
	}
	err = d.freed.Until(ctx, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		if len(d.free) >= n {
			taken, d.free = slices.Clone(d.free[:n]), d.free[n:]
		}
		return taken != nil
	})
	return taken, err
}

func (d *devices) give(taken []string) {
	if len(taken) == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free = append(d.free, taken...)
	slices.Sort(d.free)
	d.freed.Raise()
}
