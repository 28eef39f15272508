package keeper

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxPeeks is far below the messages that a socket's buffer holds.
const maxPeeks = 32

// socket answers a rank's stream of small requests with as few switches
// between threads as it can.
//
// Reading a request frees its buffer, which wakes the rank although it waits
// for the reply. So requests are only peeked at, and consumed in batches. The
// calls never block, and bypass Go's scheduler, which would otherwise pass the
// work to another thread whenever a woken rank takes the core.
type socket struct {
	conn   syscall.RawConn
	peeks  int
	peeked int // bytes
}

func quickSocket(file *os.File) io.ReadWriter {
	conn, err := file.SyscallConn()
	if err == nil {
		_ = conn.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PEEK_OFF, 0) })
	}
	if err != nil {
		return file
	}
	return &socket{conn: conn}
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.peeks >= maxPeeks || s.peeked >= 4096 {
		for ; s.peeked > 0 && err == nil; s.peeked -= n {
			n, err = transfer(s.conn.Read, syscall.SYS_RECVFROM, make([]byte, s.peeked), 0)
		}
		s.peeks = 0
	}
	if err == nil {
		n, err = transfer(s.conn.Read, syscall.SYS_RECVFROM, p, unix.MSG_PEEK)
	}
	s.peeks, s.peeked = s.peeks+1, s.peeked+n
	return n, err
}

func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = transfer(s.conn.Write, syscall.SYS_SENDTO, p[written:], unix.MSG_NOSIGNAL)
		written += n
	}
	return written, err
}

// transfer moves some of p, which is not empty.
func transfer(whenReady func(func(uintptr) bool) error, call uintptr, p []byte, flags uintptr) (int, error) {
	var n uintptr
	var errno syscall.Errno
	switch err := whenReady(func(fd uintptr) bool {
		n, _, errno = syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
		return errno != syscall.EAGAIN
	}); {
	case err != nil:
		return 0, os.ErrClosed
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}
