package keeper

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/socket"
)

// maxPeeks is far below the messages that a socket's buffer holds.
const maxPeeks = 32

// peeker answers a rank's stream of small requests with as few switches
// between threads as it can.
//
// Reading a request frees its buffer, which wakes the rank although it waits
// for the reply. So requests are only peeked at, and consumed in batches.
type peeker struct {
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
	return &peeker{conn: conn}
}

func (s *peeker) Read(p []byte) (n int, err error) {
	if s.peeks >= maxPeeks || s.peeked >= 4096 {
		for ; s.peeked > 0 && err == nil; s.peeked -= n {
			n, err = socket.Receive(s.conn, make([]byte, s.peeked), 0)
		}
		s.peeks = 0
	}
	if err == nil {
		n, err = socket.Receive(s.conn, p, unix.MSG_PEEK)
	}
	s.peeks, s.peeked = s.peeks+1, s.peeked+n
	return n, err
}

func (s *peeker) Write(p []byte) (int, error) { return socket.Send(s.conn, p) }
