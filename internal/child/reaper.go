package child

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reap collects every child, started or adopted, for ever.
func (s *Supervisor) reap() {
	s.mu.Lock()
	for {
		forks := s.forks
		s.mu.Unlock()
		// WNOWAIT leaves the zombie, and so its pid, in place until mu is held.
		var info unix.Siginfo
		err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT, nil)
		s.mu.Lock()
		for errors.Is(err, unix.ECHILD) && s.forks == forks {
			s.forked.Wait()
		}
		if err == nil {
			s.collectLocked()
			s.settleLocked()
		}
	}
}

func (s *Supervisor) collectLocked() {
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, &usage)
		if pid <= 0 {
			return
		}
		p := s.children[pid]
		if p == nil {
			delete(s.orphans.owners, pid)
			continue
		}
		delete(s.children, pid)
		p.exit = Exit{Code: status.ExitStatus(), PeakRSS: usage.Maxrss * 1024}
		if status.Signaled() {
			p.exit.Signal = status.Signal()
			p.exit.Code = 128 + int(status.Signal())
		}
		close(p.exited)
		s.lingering[p] = struct{}{}
	}
}

// settleLocked declares gone the exited processes that have nothing left. If
// anything that one started still lives, the topmost of its ancestors is an
// orphan of ours, so only the orphans need be looked at.
func (s *Supervisor) settleLocked() {
	orphans, err := s.listOrphansLocked()
	if s.redoSettle = err != nil; s.redoSettle {
		s.orders.wake()
		return
	}
	occupied := make(map[*process]bool)
	var strays []int
	for _, pid := range orphans {
		if owner, ofJob := s.traceLocked(pid); owner != nil {
			occupied[owner] = true
		} else if ofJob {
			strays = append(strays, pid)
		}
	}
	var gone []*process
	for p := range s.lingering {
		if !occupied[p] {
			s.forgetLocked(p)
			gone = append(gone, p)
		}
	}
	// This comes first, because the last Gone may let the supervisor exit.
	if len(strays) > 0 && len(s.jobs) == 0 {
		s.killStraysLocked(strays)
	}
	for _, p := range gone {
		close(p.gone)
	}
}

func (s *Supervisor) forgetLocked(p *process) {
	delete(s.lingering, p)
	delete(s.ending, p)
	delete(s.jobs, p.mark)
	if s.orphans.sessions[p.pid] == p {
		delete(s.orphans.sessions, p.pid)
	}
}

// killStraysLocked kills orphans that belong to nobody, by making them the
// leftovers of a stand-in whose grace is over.
func (s *Supervisor) killStraysLocked(strays []int) {
	standIn := s.newProcess()
	for _, pid := range strays {
		s.orphans.owners[pid] = standIn
	}
	s.lingering[standIn] = struct{}{}
	s.orders.add(order{standIn, time.Now()})
	s.obeyLocked()
}
