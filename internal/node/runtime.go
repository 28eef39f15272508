package node

import (
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late the kernel may wake a node's threads. After every
// burst of work Go's monitor thread naps for 20 µs at a time, which costs a
// quarter of a daemon's processor time unless the naps are stretched.
const timerSlack = 500 * time.Microsecond

// Settle prepares this process to be a keeper or a daemon. It may start the
// program afresh, as only exec gives the slack to threads that already exist,
// so call it before doing anything else.
func Settle() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	slack := func() time.Duration {
		ns, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
		return time.Duration(ns)
	}
	if slack() < timerSlack && unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0) == nil && slack() == timerSlack {
		_ = syscall.Exec(Executable(), os.Args, os.Environ()) // on failure the node is only slower
	}
	// Enough that a blocking call or two stalls nothing, and few enough that a
	// large host does not pay for an idle runtime on every core.
	runtime.GOMAXPROCS(min(max(runtime.NumCPU(), 4), 8))
}
