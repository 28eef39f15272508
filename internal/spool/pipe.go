package spool

import "golang.org/x/sys/unix"

const (
	defaultPipeSize = 64 << 10
	// BusyPipeSize is what a pipe grows to.
	BusyPipeSize = 512 << 10
)

// PipeRoom enlarges a pipe of output, so that its two ends wake each other less
// often. It waits until the pipe has filled up, as a user's pipes share a quota.
type PipeRoom struct{ grown bool }

// Suit is told of each read or write. It does nothing to a file that is no pipe.
func (r *PipeRoom) Suit(fd uintptr, bytes int) {
	if bytes >= defaultPipeSize && !r.grown {
		r.grown = true
		_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, BusyPipeSize)
	}
}
