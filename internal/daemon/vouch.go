package daemon

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/head"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/store"
)

// vouch tells the head that this node lives while a long entry keeps it from
// renewing its lease, until it is stopped. Nodes do not all take the same time
// over one, and the slowest would be declared lost. The lease is not extended.
func (a *agent) vouch(ctx context.Context, every time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	overdue := time.AfterFunc(every*5/4, func() {
		for ctx.Err() == nil {
			round, done := context.WithTimeout(ctx, every/2)
			if a.store.Applying() {
				_, _ = store.AskHead(round, a.store, head.Renew, a.id) // being heard is all that matters
			}
			notify.Pause(round, every, nil)
			done()
		}
	})
	return func() {
		overdue.Stop()
		cancel()
	}
}
