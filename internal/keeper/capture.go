package keeper

import (
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/spool"
)

// A buffer is borrowed only while its pipe has data, so idle ranks cost none.
var captureBuffers = sync.Pool{New: func() any { return new([spool.HeaderSize + spool.BusyPipeSize]byte) }}

// capture copies a pipe to a sink. Each record that the sink gets has
// spool.HeaderSize spare bytes in front, and is valid only during the call.
type capture struct {
	pipe *os.File
	sink func(record []byte)
	done chan struct{}
	room spool.PipeRoom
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
	buffer := captureBuffers.Get().(*[spool.HeaderSize + spool.BusyPipeSize]byte)
	defer captureBuffers.Put(buffer)
	for {
		n, err := syscall.Read(int(fd), buffer[spool.HeaderSize:])
		switch {
		case err == syscall.EINTR:
			continue
		case n <= 0:
			return err != syscall.EAGAIN
		}
		c.room.Suit(fd, n)
		c.sink(buffer[:spool.HeaderSize+n])
	}
}

// finish takes what is in the pipe and stops, even if the other end was passed
// to a process outside the job and will never close.
func (c *capture) finish() {
	_ = c.pipe.SetReadDeadline(time.Unix(1, 0))
	<-c.done
}
