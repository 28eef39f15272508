package child

import (
	"slices"
	"syscall"
	"time"
)

// Pause returns once every process of every job, and every stray, has been sent
// SIGSTOP. Helpers keep running. One Resume undoes any number of calls.
func (s *Supervisor) Pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unusedLocked() {
		s.paused = true
		return
	}
	// After an unfinished Resume, what is stopped may be our own doing.
	if !s.paused && !s.redoPause {
		s.userStopped = make(map[instance]struct{})
		s.heldGroups = make(map[int]bool)
		members, _ := s.surveyLocked()
		for _, m := range members {
			if m.stopping() {
				s.userStopped[m.instance] = struct{}{}
			}
		}
	}
	s.paused = true
	s.applyPauseLocked()
}

// Resume undoes Pause, except for processes that are due for SIGKILL and those
// that were stopped already.
func (s *Supervisor) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.paused || s.unusedLocked() {
		s.paused = false
		return
	}
	s.obeyLocked() // a Terminate that has returned takes effect before anything runs
	s.paused = false
	s.applyPauseLocked()
}

// unusedLocked reports that no job has started, so that /proc need not be read.
// The serial number alone would not do, as it wraps.
func (s *Supervisor) unusedLocked() bool { return s.lastSerial == 0 && len(s.jobs) == 0 }

// applyPauseLocked makes the processes match s.paused, and arranges to try again
// if it may have missed some.
func (s *Supervisor) applyPauseLocked() {
	if s.paused {
		s.redoPause = !s.chaseLocked(func(member) bool { return true }, stopAll)
	} else {
		s.redoPause = !s.continueLocked()
	}
	if s.redoPause {
		s.orders.wake()
	}
}

// stopAll stops parents first, so that no shell sees its child stop.
func stopAll(members []member) {
	stop := newGroupSignal(syscall.SIGSTOP)
	for _, m := range members {
		stop.send(m)
	}
}

// continueLocked continues children first, for the same reason. It needs one
// pass, since nothing moves until it is continued.
func (s *Supervisor) continueLocked() (complete bool) {
	members, complete := s.surveyLocked()
	if !complete && len(s.userStopped) > 0 {
		return false // they cannot be recognised
	}
	now := time.Now()
	staysStopped := func(m member) bool {
		stopped, signalled := s.heldGroups[m.group]
		if !signalled {
			_, stopped = s.userStopped[m.instance]
		}
		return stopped || m.owner != nil && m.owner.doomed(now)
	}
	mixedGroups := make(map[int]bool)
	for _, m := range members {
		if staysStopped(m) {
			mixedGroups[m.group] = true
		}
	}
	cont := newGroupSignal(syscall.SIGCONT)
	for _, m := range slices.Backward(members) {
		if !mixedGroups[m.group] {
			cont.send(m)
		} else if !staysStopped(m) {
			_ = m.signal(syscall.SIGCONT)
		}
	}
	return complete
}

// stopping reports whether m is stopped or has a SIGSTOP on its way. The state is
// read second, so that a stop which lands in between is not missed.
func (m member) stopping() bool {
	if readStatus(m.pid).pending(syscall.SIGSTOP) {
		return true
	}
	st, ok := m.current()
	return ok && st.state == 'T'
}
