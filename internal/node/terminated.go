package node

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/notify"
)

// watchTermination returns a function that reports whether this process has been
// sent SIGTERM, or ctx has ended. On a busy host the signal takes longer to reach
// ctx than a task takes to trap the same signal and exit.
func watchTermination(ctx context.Context) func() bool {
	seen := make(chan os.Signal, 1)
	signal.Notify(seen, syscall.SIGTERM)
	return func() bool {
		if hasSIGTERM("/proc/self/status", "ShdPnd") {
			return true
		}
		awaitHandlers()
		// Stop returns only once the runtime has passed on the signals that it holds.
		flush := make(chan os.Signal, 1)
		signal.Notify(flush, syscall.SIGTERM)
		signal.Stop(flush)
		return len(seen) > 0 || ctx.Err() != nil
	}
}

// awaitHandlers outwaits any thread that has taken a signal from the kernel and
// not yet told the runtime. It shows by having signals blocked.
func awaitHandlers() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		for hasSIGTERM("/proc/self/task/"+thread.Name()+"/status", "SigBlk") && notify.Pause(ctx, 100*time.Microsecond, nil) {
		}
	}
}

// hasSIGTERM reports whether it is in one of the sets of signals in a status file.
func hasSIGTERM(path, set string) bool {
	status, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(status), "\n"+set+":\t")
	mask, _, _ := strings.Cut(rest, "\n")
	bits, err := strconv.ParseUint(mask, 16, 64)
	return err == nil && bits&(1<<(syscall.SIGTERM-1)) != 0
}
