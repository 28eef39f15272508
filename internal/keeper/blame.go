package keeper

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
)

// The first failure to be committed is the job's. But peers see a rank's death
// on their connections before its keeper does, and fail in turn. So the more
// likely a failure is to be such an echo, the longer its report waits. The
// report of the cause cuts the wait short.
const (
	sigabrtDelay = 100 * time.Millisecond // an assertion, or UCX reading a dead peer's memory
	abortDelay   = 200 * time.Millisecond // the rank lives meanwhile, so its peers see nothing
	echoDelay    = 3 * time.Second        // for SIGPIPE and echoCodes, which seldom have another cause
)

// echoCodes are those with which Open MPI 5 aborts when a peer is gone: MPI_ERR_UNKNOWN,
// and in a job that tolerates failures MPI_ERR_PROC_FAILED, its _PENDING and MPI_ERR_REVOKED.
var echoCodes = []int{14, 75, 76, 77}

func (r *rank) Abort(code int) {
	failure := fsm.Failure{
		Status:   int(uint8(code)),
		Reason:   fmt.Sprintf("rank %d on %s called MPI_Abort with code %d", r.number, r.part.config.Name, code),
		FromLoss: r.usesPMIx.Load() && slices.Contains(echoCodes, code),
	}
	if failure.Status == 0 && code != 0 { // a multiple of 256 must not pass for success
		failure.Status = fsm.StatusFailed
	}
	delay := abortDelay
	if failure.FromLoss {
		delay = echoDelay
	}
	notify.Pause(r.asking, delay, r.part.firstLoss)
	if lost := r.part.losses(); failure.FromLoss && len(lost) > 0 {
		failure.Reason += fmt.Sprintf(" after the loss of rank %d", lost[len(lost)-1])
	}
	if r.part.stopping.Err() == nil {
		r.aborted.Store(&failure)
	}
	r.part.report(fsm.News{Failure: &failure})
}

// yieldBlame delays the report of an exit that may be an echo. It goes by the
// status, which a shell around the program passes on.
func (r *rank) yieldBlame(status int) {
	if !r.inMPI.Load() {
		return
	}
	switch unix.Signal(status - 128) {
	case unix.SIGABRT:
		notify.Pause(r.part.stopping, sigabrtDelay, r.part.firstLoss)
	case unix.SIGPIPE:
		notify.Pause(r.part.stopping, echoDelay, r.part.firstLoss)
	}
}

// hearOut returns once all that an exited rank wrote to PMI has been dealt
// with: MPICH 5 writes its abort, and at once kills itself with SIGKILL.
func (r *rank) hearOut() {
	if !r.inMPI.Load() || r.usesPMIx.Load() {
		return
	}
	r.stopAsking()
	// What the rank left running may hold the other end open.
	if conn, err := r.pmi.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
	<-r.served
}
