package daemon

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

const (
	// oustClosely outlasts a keeper that has no head, and which might start its daemon
	// again, with five minutes for the difference between the hosts' clocks.
	oustClosely = keeper.Solitude + 5*time.Minute
	// The longest that the head waits between calls, during that time and after it.
	oustOften  = 10 * time.Second
	oustSeldom = time.Minute
)

// oustAll shows this epoch to the voters that a recovery gave up, which makes them
// stop. Together they may have a majority, and no reason to call anyone here.
func (d *Daemon) oustAll(ctx context.Context) {
	for addr, since := range d.config.Settings.Ousted {
		go oust(ctx, time.Unix(since, 0), func() error {
			conn, _, err := d.endpoint.Dial(ctx, addr, "", transport.Calls)
			if err == nil {
				_ = conn.Close()
			}
			return err
		})
	}
}

// oust calls an address until its daemon has been told, or is shown not to be there.
// Silence shows nothing: a majority that is only cut off has a head, and never exits.
// The time counts from the recovery, so a new head does not start it again.
func oust(ctx context.Context, since time.Time, call func() error) {
	for backoff := (notify.Backoff{Max: oustOften}); backoff.Pause(ctx, nil) && time.Since(since) < clusterdir.OustFor; {
		err, late := call(), time.Since(since) > oustClosely
		if err == nil || errors.Is(err, transport.ErrEarlierEpoch) || late && errors.Is(err, syscall.ECONNREFUSED) {
			return
		} else if late {
			backoff.Max = oustSeldom
		}
	}
}
