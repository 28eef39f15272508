package transport

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/muster-hpc/muster/internal/notify"
)

// Severable is a Network that can be cut off from some addresses, to test
// partitions without privileges. A cut is one way: it swallows the packets and
// connections that this side originates, and resets nothing until it heals.
type Severable struct {
	Network
	cut     atomic.Pointer[map[string]bool]
	changed notify.Signal

	mu    sync.Mutex
	conns map[*severableConn]bool
}

// Cut replaces the set of addresses that cannot be reached.
func (s *Severable) Cut(addrs map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut.Store(&addrs)
	for conn := range s.conns {
		if addrs[conn.addr] {
			conn.severed.Store(true)
		} else if conn.severed.Load() { // it has lost bytes
			_ = conn.Conn.Close()
		}
	}
	s.changed.Raise()
}

func (s *Severable) isCut(addr string) bool {
	cut := s.cut.Load()
	return cut != nil && (*cut)[addr]
}

// Listen implements Network.
func (s *Severable) Listen(addr string) (net.Listener, net.PacketConn, error) {
	streams, packets, err := s.Network.Listen(addr)
	return streams, severablePackets{packets, s}, err
}

// Dial implements Network.
func (s *Severable) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if err := s.changed.Until(ctx, func() bool { return !s.isCut(addr) }); err != nil {
		return nil, err
	}
	raw, err := s.Network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	conn := &severableConn{Conn: raw, network: s, addr: addr}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		s.conns = map[*severableConn]bool{}
	}
	s.conns[conn] = true
	conn.severed.Store(s.isCut(addr))
	return conn, nil
}

type severablePackets struct {
	net.PacketConn
	network *Severable
}

func (p severablePackets) WriteTo(packet []byte, to net.Addr) (int, error) {
	if p.network.isCut(to.String()) {
		return len(packet), nil
	}
	return p.PacketConn.WriteTo(packet, to)
}

type severableConn struct {
	net.Conn
	network *Severable
	addr    string
	severed atomic.Bool
}

func (c *severableConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); !c.severed.Load() {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

func (c *severableConn) Write(p []byte) (int, error) {
	if c.severed.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *severableConn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	delete(c.network.conns, c)
	return c.Conn.Close()
}
