package keeper

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/fsm"
)

func TestSolitudeCountsFromTheEndOfTheLastLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const solitude = 15 * time.Minute
		r := &rig{t: t}
		var abandoned atomic.Bool
		l := newLease(Config{Starter: r, Clock: r.clock, Solitude: solitude, Log: slog.New(slog.DiscardHandler)}, t.Context().Done(), func() { abandoned.Store(true) })
		at := func(now time.Duration, want bool) {
			t.Helper()
			r.now.Store(int64(now))
			time.Sleep(2 * leaseCheck)
			if abandoned.Load() != want {
				t.Fatalf("at %v: gave up is %v", now, !want)
			}
		}
		at(solitude, false)
		l.extend(solitude + time.Minute)
		at(2*solitude+time.Minute, false)
		at(2*solitude+time.Minute+time.Second, true)
	})
}

func TestKeeperAloneKillsItsPausedProcessesAndLeaves(t *testing.T) {
	r := running(t, fsm.Spec{})
	r.now.Store(int64(r.leaseEnd() + r.config.Solitude + time.Second))
	r.expect("pause", "end 1 within 0s")
	<-r.Left()
	r.expectNews(1)
}
