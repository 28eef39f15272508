// Package child starts, signals, pauses and kills the processes of jobs, and
// leaves no strays. It needs neither cgroups nor privileges.
//
// The supervising process is a subreaper, so whatever a job starts stays below
// it in the process tree. Each of its children is a job process, a helper or an
// adopted orphan, and everything below a child belongs where that child does.
// An orphan is traced to its job process by an inherited mark, by having been
// seen below that process earlier, or by its session. The mark outlives the
// supervisor, which lets [Sweep] clean up after one that was killed.
package child

import (
	"errors"
	"syscall"
	"time"
)

// ErrPaused is returned by Start between Pause and Resume.
var ErrPaused = errors.New("job processes are paused")

// Spec describes a process to start.
type Spec struct {
	// Argv is the command and its arguments. Argv[0] is resolved as by execvp,
	// with the PATH in Env and relative to Dir.
	Argv []string
	// SearchDir looks for Argv[0] in Dir too, after the PATH.
	SearchDir bool
	// Env is the whole environment, as NAME=value.
	Env []string
	// Dir is the working directory; empty means the supervisor's.
	Dir string
	// Files become the child's descriptors 0, 1, and so on. They stay the
	// caller's to close.
	Files []uintptr
	// CPUs, unless nil, are all that the process may run on.
	CPUs []int
}

// Exit says how a process ended.
type Exit struct {
	// Code is the exit status, or 128+N after signal N.
	Code int
	// Signal is the signal that ended the process, or 0.
	Signal syscall.Signal
	// PeakRSS is the largest resident size, in bytes, of the process or of a
	// descendant that it waited for. The kernel also counts the moment before
	// exec, so this is never less than the supervisor's own peak at the start.
	PeakRSS int64
}

// Process is one job process and all that it started. Its methods may be called
// from any goroutine.
type Process interface {
	// PID returns the id of the process itself.
	PID() int
	// Exited is closed when the process itself has been reaped.
	Exited() <-chan struct{}
	// Exit is valid once Exited is closed.
	Exit() Exit
	// Signal signals the process's group, as a terminal would, and does nothing
	// after Exited. During a pause, SIGCONT is put off until Resume. Use SIGSTOP
	// to suspend: the kernel drops an unhandled SIGTSTP for a session leader's
	// group.
	Signal(syscall.Signal)
	// Terminate sends SIGTERM, once, to the process and all that it started, and
	// SIGKILL to what remains after grace. With no grace it sends only SIGKILL,
	// and what is stopped or paused does not run again. It does not block, and
	// may be called repeatedly, before or after Exited; the earliest deadline
	// holds.
	Terminate(grace time.Duration)
	// Gone is closed when the process and all that it started have ended. What
	// an exited process left behind runs on until Terminate is called.
	Gone() <-chan struct{}
}

// Starter runs job processes.
type Starter interface {
	// Start starts a job process. It fails with a [*StartError] or [ErrPaused].
	Start(Spec) (Process, error)
	// Pause returns once every process of every job has been sent SIGSTOP.
	Pause()
	// Resume undoes Pause, except for processes that are due for SIGKILL and
	// those that were stopped already. One that is within the grace of a
	// Terminate continues, so that it can handle its SIGTERM.
	Resume()
}
