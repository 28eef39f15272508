package keeper

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/notify"
)

// Clock is the time by which leases run, shared by a keeper and its daemon.
type Clock func() time.Duration

// BootClock is the real Clock. Unlike Go's timers it goes on while the host is suspended.
func BootClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // cannot fail for a valid clock
	return time.Duration(now.Nano())
}

// Solitude is a real keeper's Config.Solitude.
const Solitude = 15 * time.Minute

// leaseCheck bounds how late a lease that ran out during a suspend is noticed.
const leaseCheck = time.Second

// lease pauses the node's processes while the head may be giving their work to others.
type lease struct {
	config   Config
	extended notify.Signal

	mu     sync.Mutex
	until  time.Duration
	paused bool
	idled  time.Duration // the time spent paused, up to the last resumption
}

func newLease(config Config, done <-chan struct{}, abandon func()) *lease {
	l := &lease{config: config, until: config.Clock()}
	go l.watch(done, abandon)
	return l
}

func (l *lease) held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config.Clock() < l.until
}

// await waits until processes may be started.
func (l *lease) await(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.extended.Until(ctx, l.held)
}

// working is a clock that stands still while the processes are paused.
func (l *lease) working() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(l.config.Clock(), l.until) - l.idled
}

// within reports whether event comes within so much working time.
func (l *lease) within(limit time.Duration, event <-chan struct{}) bool {
	for end, left := l.working()+limit, limit; left > 0; left = end - l.working() {
		select {
		case <-event:
			return true
		case <-time.After(max(left, 10*time.Millisecond)):
		}
	}
	return false
}

func (l *lease) extend(until time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until <= l.until {
		return
	}
	now, expired := l.config.Clock(), l.until
	if l.paused {
		l.idled += min(now, until) - expired
	}
	if l.until = until; l.paused && now < until {
		l.paused = false
		l.config.Starter.Resume()
	}
	l.extended.Raise()
}

func (l *lease) watch(done <-chan struct{}, abandon func()) {
	for {
		extended := l.extended.Next()
		left := l.enforce()
		if left < -l.config.Solitude {
			l.config.Log.Error("no head has been heard from; giving up", "for", l.config.Solitude)
			abandon()
			return
		}
		if left <= 0 || left > leaseCheck {
			left = leaseCheck
		}
		select {
		case <-time.After(left):
		case <-extended:
		case <-done:
			return
		}
	}
}

// enforce pauses if the lease is over, and returns the time that it has left.
func (l *lease) enforce() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := l.until - l.config.Clock()
	if left <= 0 && !l.paused {
		l.paused = true
		l.config.Starter.Pause()
	}
	return left
}
