// Package socket reads and writes non-blocking sockets without telling Go's
// scheduler. An ordinary system call wakes the runtime's monitor thread, and
// passes the work to another thread whenever the woken peer takes the core; for
// short messages that costs more than the call itself.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// longest bounds one call, as the scheduler cannot interrupt it.
const longest = 512 << 10

// Receive reads into p once there is data, with flags as for recv(2).
func Receive(conn syscall.RawConn, p []byte, flags uintptr) (int, error) {
	return transfer(conn.Read, "read", syscall.SYS_RECVFROM, p, flags)
}

// Send writes all of p.
func Send(conn syscall.RawConn, p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = transfer(conn.Write, "write", syscall.SYS_SENDTO, p[written:], unix.MSG_NOSIGNAL)
		written += n
	}
	return written, err
}

func transfer(whenReady func(func(uintptr) bool) error, name string, call uintptr, p []byte, flags uintptr) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	var n uintptr
	var errno syscall.Errno
	switch err := whenReady(func(fd uintptr) bool {
		n, _, errno = syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(min(len(p), longest)), flags, 0, 0)
		return errno != syscall.EAGAIN
	}); {
	case err != nil && errors.As(err, new(*net.OpError)):
		return 0, err
	case err != nil: // a file's error for this is not exported
		return 0, os.ErrClosed
	case errno != 0:
		return 0, os.NewSyscallError(name, errno)
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

// Quick returns conn with its reads and writes done this way, if it is a socket.
func Quick(conn net.Conn) net.Conn {
	if system, ok := conn.(syscall.Conn); ok {
		if raw, err := system.SyscallConn(); err == nil {
			return quick{conn, raw}
		}
	}
	return conn
}

type quick struct {
	net.Conn
	raw syscall.RawConn
}

func (q quick) Read(p []byte) (int, error)  { return Receive(q.raw, p, 0) }
func (q quick) Write(p []byte) (int, error) { return Send(q.raw, p) }
