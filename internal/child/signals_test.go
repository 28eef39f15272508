package child

import (
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestBlockedFollowsAThreadsMask(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	term := unix.Sigset_t{Val: [16]uint64{1 << (syscall.SIGTERM - 1)}}
	for _, how := range []int{unix.SIG_BLOCK, unix.SIG_UNBLOCK} {
		if err := unix.PthreadSigmask(how, &term, nil); err != nil {
			t.Fatal(err)
		}
		if got, want := Blocked(strconv.Itoa(syscall.Gettid())).Has(syscall.SIGTERM), how == unix.SIG_BLOCK; got != want {
			t.Errorf("SIGTERM is blocked: got %v, want %v", got, want)
		}
	}
}
