package child

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Supervisor is the [Starter] of real processes. It lasts as long as its OS
// process and reaps every child of it, so that process must not use os/exec.
type Supervisor struct {
	owner   mark
	resting unix.Rlimit // RLIMIT_LOCKS between forks
	thread  *forkThread
	orders  orderBook

	// mu is held to fork, to reap and to signal. So a child is on record before
	// it is reaped, and a child's pid cannot be reused while mu is held.
	mu         sync.Mutex
	forks      uint64    // how many children there have been
	forked     sync.Cond // broadcast when forks grows
	lastSerial mark
	children   map[int]*process      // started and not yet reaped, by pid
	jobs       map[mark]*process     // job processes that are not gone
	lingering  map[*process]struct{} // exited, and not gone
	ending     map[*process]struct{} // terminated, and not gone
	orphans    orphanage

	paused      bool
	userStopped map[instance]struct{} // stopped, but not by Pause
	heldGroups  map[int]bool          // groups sent SIGSTOP (true) or SIGCONT during the pause

	// These ask for another try, as when /proc could not be read for want of
	// descriptors.
	redoPause, redoSettle bool

	scans int // readings of all of /proc
}

var _ Starter = (*Supervisor)(nil)

var supervising atomic.Bool

// NewSupervisor makes this process the supervisor of owner's job processes,
// after sweeping away those that an earlier one left. There can be one in a
// process, and owner must differ from that of every other live supervisor of
// this user on the host.
func NewSupervisor(owner string) (*Supervisor, error) {
	if supervising.Swap(true) {
		return nil, errors.New("this process already has a supervisor")
	}
	s := &Supervisor{
		owner:     ownerMark(owner),
		orders:    orderBook{arrived: make(chan struct{}, 1)},
		children:  make(map[int]*process),
		jobs:      make(map[mark]*process),
		lingering: make(map[*process]struct{}),
		ending:    make(map[*process]struct{}),
	}
	s.forked.L = &s.mu
	Sweep(owner)
	if err := s.prepare(); err != nil {
		supervising.Store(false)
		return nil, fmt.Errorf("supervise processes: %w", err)
	}
	go s.reap()
	go s.enforce()
	return s, nil
}

func (s *Supervisor) prepare() (err error) {
	if s.resting, err = restingLimit(s.owner); err != nil {
		return fmt.Errorf("read RLIMIT_LOCKS: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	if s.orphans, err = openOrphanage(); err != nil {
		return err
	}
	catchInheritedIgnores()
	s.thread, err = startForkThread(s.owner.threadName())
	return err
}

// Start starts a job process in a session of its own, with default signal
// dispositions and no signal blocked. It is killed if the supervisor dies. Start
// fails with a [*StartError] or [ErrPaused].
func (s *Supervisor) Start(spec Spec) (Process, error) {
	return s.start(spec, false)
}

// StartHelper starts a process that is not part of a job, in a process group of
// its own. It outlives the supervisor and is never paused or swept. Signal and
// Terminate reach only the helper itself, and it is gone when it has exited.
//
// What a helper starts is left alone too, except that an orphan in a session
// other than the supervisor's cannot be told from a job's stray.
func (s *Supervisor) StartHelper(spec Spec) (Process, error) {
	return s.start(spec, true)
}

func (s *Supervisor) start(spec Spec, helper bool) (Process, error) {
	p := s.newProcess()
	p.helper = helper
	err := execute(spec, func(path string, argv []string) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.paused && !helper {
			return ErrPaused
		}
		if err := s.thread.run(func() error { return s.forkLocked(p, path, argv, spec) }); err != nil {
			return err
		}
		s.children[p.pid] = p
		if !helper {
			s.jobs[p.mark] = p
			s.orphans.sessions[p.pid] = p
		}
		s.forks++
		s.forked.Broadcast()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

const defaultTimerSlack = 50 * time.Microsecond

// forkLocked runs on the fork thread, and sets p's pid and mark.
func (s *Supervisor) forkLocked(p *process, path string, argv []string, spec Spec) (err error) {
	attr := &syscall.ProcAttr{Dir: spec.Dir, Env: spec.Env, Files: spec.Files, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if !p.helper {
		p.mark = s.nextMarkLocked()
		attr.Sys = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	}
	if s.resting.Max < largestMark {
		attr.Env = withMark(spec.Env, p.mark)
	} else if !p.helper {
		if err := unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(p.mark), Max: s.resting.Max}); err != nil {
			return os.NewSyscallError("setrlimit", err)
		}
		defer func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &s.resting) }()
	}
	if !p.helper { // a job gets the kernel's default, whatever the supervisor's own
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(defaultTimerSlack), 0, 0, 0)
		defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) }()
	}
	if spec.CPUs != nil {
		restore, err := confineThread(spec.CPUs)
		if err != nil {
			return err
		}
		defer restore()
	}
	catchLaterIgnores()
	p.pid, err = syscall.ForkExec(path, argv, attr)
	return err
}

// nextMarkLocked returns a mark that is not in use. There are more serial
// numbers than pids, so there always is one.
func (s *Supervisor) nextMarkLocked() mark {
	for {
		s.lastSerial = (s.lastSerial + 1) & serialMask
		if m := s.owner | s.lastSerial; s.jobs[m] == nil {
			return m
		}
	}
}

// process implements Process.
type process struct {
	supervisor   *Supervisor
	pid          int
	mark         mark // 0 for a helper
	helper       bool
	exit         Exit // written before exited is closed
	exited, gone chan struct{}

	// The rest is guarded by the supervisor's mu.
	deadline time.Time // for SIGKILL; zero until Terminate
	nextKill time.Time // the deadline, and then the time to try again
	warned   bool      // SIGTERM has been sent
}

func (s *Supervisor) newProcess() *process {
	return &process{supervisor: s, exited: make(chan struct{}), gone: make(chan struct{})}
}

func (p *process) PID() int                { return p.pid }
func (p *process) Exited() <-chan struct{} { return p.exited }
func (p *process) Gone() <-chan struct{}   { return p.gone }

func (p *process) Exit() Exit {
	if !isClosed(p.exited) {
		return Exit{}
	}
	return p.exit
}

func (p *process) Signal(sig syscall.Signal) {
	s := p.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeOrdersLocked()
	switch {
	case isClosed(p.exited):
	case p.helper:
		_ = unix.Kill(p.pid, sig)
	case sig == syscall.SIGCONT && p.doomed(time.Now()):
	case s.paused && (sig == syscall.SIGCONT || sig == syscall.SIGSTOP):
		s.heldGroups[p.pid] = sig == syscall.SIGSTOP
	default:
		_ = unix.Kill(-p.pid, sig)
	}
}

func (p *process) Terminate(grace time.Duration) {
	if !isClosed(p.gone) {
		p.supervisor.orders.add(order{p, time.Now().Add(grace)})
	}
}

// doomed reports whether p's grace is over.
func (p *process) doomed(now time.Time) bool {
	return !p.deadline.IsZero() && !p.deadline.After(now)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
