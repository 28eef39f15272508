package node

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
)

// watchTermination returns a function that reports whether this process has been
// sent SIGTERM, or ctx has ended. On a busy host the signal takes longer to reach
// ctx than a task takes to trap the same signal and exit.
func watchTermination(ctx context.Context) func() bool {
	seen := make(chan os.Signal, 1)
	signal.Notify(seen, syscall.SIGTERM)
	return func() bool {
		if pending(syscall.SIGTERM) {
			return true
		}
		// Stop returns only once the runtime has passed on the signals that it holds.
		flush := make(chan os.Signal, 1)
		signal.Notify(flush, syscall.SIGTERM)
		signal.Stop(flush)
		return len(seen) > 0 || ctx.Err() != nil
	}
}

// pending reports whether the kernel has yet to deliver a signal to this process.
func pending(sig syscall.Signal) bool {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nShdPnd:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	set, err := strconv.ParseUint(mask, 16, 64)
	return err == nil && set&(1<<(sig-1)) != 0
}
