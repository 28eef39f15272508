package child

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const lastSignal syscall.Signal = 64

// forkThread runs functions on one OS thread that never exits: the parent-death
// signal is sent when the forking thread ends, not its process.
type forkThread struct {
	calls   chan func() error
	results chan error
}

func startForkThread(name string) (*forkThread, error) {
	t := &forkThread{calls: make(chan func() error, 1), results: make(chan error, 1)}
	go t.serve(make(chan struct{}))
	return t, t.run(func() error {
		if err := os.WriteFile(fmt.Sprintf("/proc/self/task/%d/comm", unix.Gettid()), []byte(name), 0); err != nil {
			return err
		}
		// Children inherit this thread's signal mask.
		return unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	})
}

func (t *forkThread) serve(locked chan<- struct{}) {
	runtime.LockOSThread()
	close(locked)
	if unix.Gettid() == os.Getpid() {
		// The main thread's list of children is kept for orphans. Occupy that
		// thread until a successor has another.
		successor := make(chan struct{})
		go t.serve(successor)
		<-successor
		runtime.UnlockOSThread()
		return
	}
	for call := range t.calls {
		t.results <- call()
	}
}

// run calls f on the thread. Calls must not overlap.
func (t *forkThread) run(f func() error) error {
	t.calls <- f
	return <-t.results
}

// discarded receives signals and is never read.
var discarded = make(chan os.Signal, 1)

// catchInheritedIgnores catches and discards the signals that this process was
// started ignoring, as under nohup. That is all the same to this process, but
// exec resets a caught signal to its default, and leaves an ignored one ignored.
func catchInheritedIgnores() {
	status := readStatus(os.Getpid())
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		switch {
		case !status.signals("SigIgn:").Has(sig):
		case sig >= 32 && sig <= 34:
			// Reserved for the C library, so Go will not catch them; glibc's
			// posix_spawn leaves them ignored.
			var defaultAction [4]uint64
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
		default:
			signal.Notify(discarded, sig)
		}
	}
}

// catchLaterIgnores does the same for calls of signal.Ignore, with no system
// call unless there was one.
func catchLaterIgnores() {
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		if signal.Ignored(sig) {
			signal.Notify(discarded, sig)
		}
	}
}
