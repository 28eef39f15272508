package daemon

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/head"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/store"
)

// tenancy keeps a head's right to answer; see clusterdir.Tenure.
type tenancy struct {
	options *Options
	clock   keeper.Clock
	right   atomic.Pointer[right]
	renewed notify.Signal
}

type right struct {
	term  uint64
	until time.Duration
}

// vouch returns once the head may answer.
func (t *tenancy) vouch(office *store.Office) error {
	if !t.options.resumable() {
		return nil
	}
	held := func() bool {
		r := t.right.Load()
		return r != nil && r.term == office.Term && t.clock() < r.until
	}
	if ctx := office.Context(); !held() && t.renewed.Until(ctx, held) != nil || ctx.Err() != nil {
		return fault.Unknown
	}
	return nil
}

// hold renews the right until the term ends. The function that it returns then gives it up.
func (t *tenancy) hold(office *store.Office, launch uint64) (end func()) {
	tenure, done := t.options.Dir.Tenure(launch, office.Term), make(chan struct{})
	go func() {
		defer close(done)
		t.renew(office, tenure)
	}()
	return func() {
		<-done
		tenure.End()
	}
}

// renew makes way for another head if this one cannot use the directory.
func (t *tenancy) renew(office *store.Office, tenure clusterdir.Tenure) {
	timeout := t.options.Settings.NodeTimeout
	lease, patience := head.LeaseTime(timeout), max(head.LeaseTime(timeout), disk.Patience)
	standDown := func(why error) { office.StandDown(fmt.Errorf("use the cluster directory: %w", why)) }
	for ctx, first, worked := office.Context(), true, t.clock(); ctx.Err() == nil; first = false {
		asked, pause, held := t.clock(), head.RenewEvery(timeout), false
		err := disk.Watch(patience, func() (err error) {
			held, err = tenure.Renew(lease)
			return err
		}, standDown)
		if err == nil {
			worked = asked
		} else if pause = retryPause; asked-worked > patience {
			standDown(err)
		}
		if held && ctx.Err() == nil {
			t.right.Store(&right{office.Term, asked + lease})
			t.renewed.Raise()
		}
		if first && held {
			tenure.EndEarlier()
		}
		pauseBy(ctx, t.clock, asked+pause)
	}
}

// pauseBy waits until a time on a clock that, unlike Go's timers, may count a suspension.
func pauseBy(ctx context.Context, clock keeper.Clock, until time.Duration) {
	for clock() < until && notify.Pause(ctx, min(until-clock(), time.Second), nil) {
	}
}
