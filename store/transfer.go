package store

import (
	"bufio"
	"context"
	"errors"
	"net"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const transferStall = 10 * time.Second

// pullSnapshot fetches a parent's whole state, on a connection of its own.
func (s *Store) pullSnapshot(parent proc.MemberID) error {
	link, err := s.config.Endpoint.DialMember(s.ctx, parent, transport.Snapshot)
	if err != nil {
		return err
	}
	state, err := ReceiveSnapshot(s.ctx, link)
	if errors.Is(err, fsm.ErrNewerFormat) {
		s.fail(err)
	}
	if err == nil {
		s.restore(state)
	}
	return err
}

// ReceiveSnapshot reads a daemon's state from a connection to its Snapshot channel, and closes that.
func ReceiveSnapshot(ctx context.Context, raw net.Conn) (*fsm.State, error) {
	conn := moving{bind(ctx, raw)}
	defer conn.Close()
	return fsm.Load(bufio.NewReader(conn))
}

func (s *Store) serveSnapshot(raw net.Conn) {
	conn := moving{bind(s.ctx, raw)}
	defer conn.Close()
	if err := s.Fork().Save(conn); err != nil {
		s.config.Log.Warn("send snapshot", "error", err)
	}
}

// moving is a connection that may take any time as long as it does not stall.
type moving struct{ net.Conn }

func (c moving) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(transferStall))
	return c.Conn.Read(p)
}

func (c moving) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(transferStall))
	return c.Conn.Write(p)
}

// bind has conn closed when ctx ends.
func bind(ctx context.Context, conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
