package node

import (
	"os"
	"runtime"
	"syscall"
	"testing"
)

func TestTerminationIsSeenAtOnce(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	terminated := watchTermination(t.Context())
	if terminated() {
		t.Fatal("terminated before any signal")
	}
	if err := syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if !terminated() {
		t.Error("the signal was missed")
	}
}
