package child

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The delay before trying again to kill, or to read /proc.
const (
	minRetry = 100 * time.Millisecond
	maxRetry = 5 * time.Second
)

// order is one call of Terminate.
type order struct {
	process  *process
	deadline time.Time
}

// orderBook queues orders under a lock of its own, so that Terminate never waits
// for a fork or a scan, and orders that arrive together share their scans.
type orderBook struct {
	mu      sync.Mutex
	queue   []order
	arrived chan struct{}
}

func (b *orderBook) add(o order) {
	b.mu.Lock()
	b.queue = append(b.queue, o)
	b.mu.Unlock()
	b.wake()
}

func (b *orderBook) wake() {
	select {
	case b.arrived <- struct{}{}:
	default:
	}
}

func (b *orderBook) take() []order {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := b.queue
	b.queue = nil
	return queue
}

// enforce carries out orders as they arrive and fall due, for ever.
func (s *Supervisor) enforce() {
	var due <-chan time.Time
	for {
		select {
		case <-s.orders.arrived:
		case <-due:
		}
		s.mu.Lock()
		s.obeyLocked()
		if s.redoPause {
			s.applyPauseLocked()
		}
		if s.redoSettle {
			s.settleLocked()
		}
		due = s.nextKillLocked()
		failing := s.redoPause || s.redoSettle
		s.mu.Unlock()
		if failing {
			time.Sleep(minRetry)
			s.orders.wake()
		}
	}
}

// nextKillLocked returns a channel that fires when a kill is due, or nil.
func (s *Supervisor) nextKillLocked() <-chan time.Time {
	var next time.Time
	for p := range s.ending {
		if next.IsZero() || p.nextKill.Before(next) {
			next = p.nextKill
		}
	}
	if next.IsZero() {
		return nil
	}
	return time.After(time.Until(next))
}

func (s *Supervisor) takeOrdersLocked() {
	for _, o := range s.orders.take() {
		p := o.process
		if !isClosed(p.gone) && (p.deadline.IsZero() || o.deadline.Before(p.deadline)) {
			p.deadline, p.nextKill = o.deadline, o.deadline
			s.ending[p] = struct{}{}
		}
	}
}

// obeyLocked sends every SIGTERM and SIGKILL that is due.
func (s *Supervisor) obeyLocked() {
	s.takeOrdersLocked()
	now := time.Now()
	toWarn, toKill := make(map[*process]bool), make(map[*process]bool)
	for p := range s.ending {
		sig, batch := syscall.SIGTERM, toWarn
		if !p.nextKill.After(now) {
			sig, batch = syscall.SIGKILL, toKill
			p.nextKill = now.Add(min(max(now.Sub(p.deadline), minRetry), maxRetry))
		} else if p.warned {
			continue
		}
		p.warned = true
		if !p.helper {
			batch[p] = true
		} else if !isClosed(p.exited) {
			_ = unix.Kill(p.pid, sig)
		}
	}
	if len(toKill) > 0 {
		s.chaseLocked(func(m member) bool { return toKill[m.owner] }, s.killLocked)
	}
	if len(toWarn) > 0 {
		s.warnLocked(toWarn)
	}
}

// warnLocked sends SIGTERM. It makes one pass only: what is born later may be a
// handler's clean-up.
func (s *Supervisor) warnLocked(owners map[*process]bool) {
	members, _ := s.surveyLocked()
	members = slices.DeleteFunc(members, func(m member) bool { return !owners[m.owner] })
	term, cont := newGroupSignal(syscall.SIGTERM), newGroupSignal(syscall.SIGCONT)
	// A stopped process cannot act on SIGTERM, so continue it: now, or at Resume.
	var stopped []member
	for _, m := range members {
		if s.paused {
			s.heldGroups[m.group] = false
		} else if m.stopping() {
			stopped = append(stopped, m)
		}
	}
	for _, m := range members {
		term.send(m)
	}
	for _, m := range stopped {
		cont.send(m)
	}
}

// killLocked kills parents first, so that none sees its child die and moves on
// to its next command. Stopped groups that a parent's death would continue go
// before that, from the bottom up.
func (s *Supervisor) killLocked(members []member) {
	kill := newGroupSignal(syscall.SIGKILL)
	for _, m := range slices.Backward(members) {
		if m.anchor && (s.paused || m.state == 'T') {
			kill.send(m)
		}
	}
	for _, m := range members {
		kill.send(m)
	}
}
