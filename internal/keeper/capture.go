package keeper

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/spool"
)

const (
	defaultPipeSize = 64 << 10
	busyPipeSize    = 512 << 10
)

// A buffer is borrowed only while its pipe has data, so idle ranks cost none.
var captureBuffers = sync.Pool{New: func() any { return new([spool.HeaderSize + busyPipeSize]byte) }}

// capture copies a pipe to a sink. Each record that the sink gets has
// spool.HeaderSize spare bytes in front, and is valid only during the call.
type capture struct {
	pipe  *os.File
	sink  func(record []byte)
	done  chan struct{}
	grown bool
}

func startCapture(pipe *os.File, sink func(record []byte)) *capture {
	c := &capture{pipe: pipe, sink: sink, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		defer pipe.Close()
		raw, err := pipe.SyscallConn()
		if err == nil && raw.Read(c.drain) != nil {
			_ = raw.Control(func(fd uintptr) { c.drain(fd) }) // finish interrupted the wait
		}
	}()
	return c
}

// drain reads until the pipe is empty, and reports whether it has also ended.
func (c *capture) drain(fd uintptr) bool {
	buffer := captureBuffers.Get().(*[spool.HeaderSize + busyPipeSize]byte)
	defer captureBuffers.Put(buffer)
	for {
		n, err := syscall.Read(int(fd), buffer[spool.HeaderSize:])
		switch {
		case err == syscall.EINTR:
			continue
		case n <= 0:
			return err != syscall.EAGAIN
		case n >= defaultPipeSize && !c.grown:
			// Only for pipes that fill up: a user's pipes share a quota.
			c.grown = true
			_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, busyPipeSize)
		}
		c.sink(buffer[:spool.HeaderSize+n])
	}
}

// finish takes what is in the pipe and stops, even if the other end was passed
// to a process outside the job and will never close.
func (c *capture) finish() {
	_ = c.pipe.SetReadDeadline(time.Unix(1, 0))
	<-c.done
}
