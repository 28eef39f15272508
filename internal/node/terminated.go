package node

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/notify"
)

// forewarning is how long after a SIGCONT a SIGTERM is expected. Slurm ends a job
// with one round of each, so a keeper has the first before any task has the second.
const forewarning = time.Second

// watchTermination returns a function that reports whether this process has been
// sent SIGTERM, is about to be, or ctx has ended. On a busy host the signal takes
// longer to reach ctx than a task takes to trap the same signal and exit.
func watchTermination(ctx context.Context) func() bool {
	terminated, continued := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	signal.Notify(continued, syscall.SIGCONT)
	return func() bool {
		pending := child.Pending()
		if pending.Has(syscall.SIGTERM) {
			return true
		}
		awaitHandlers()
		// Stop returns only once the runtime has passed on the signals that it holds.
		flush := make(chan os.Signal, 1)
		signal.Notify(flush, syscall.SIGTERM)
		signal.Stop(flush)
		warned := pending.Has(syscall.SIGCONT)
		select {
		case <-continued:
			warned = true
		default:
		}
		if warned {
			notify.Pause(ctx, forewarning, nil)
		}
		return len(terminated) > 0 || ctx.Err() != nil
	}
}

// awaitHandlers outwaits any thread that has taken a signal from the kernel and
// not yet told the runtime. It shows by having signals blocked.
func awaitHandlers() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		for child.Blocked(thread.Name()).Has(syscall.SIGTERM) && notify.Pause(ctx, 100*time.Microsecond, nil) {
		}
	}
}
