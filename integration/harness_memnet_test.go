package integration

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// memoryNetwork joins hosts within this process, and takes no descriptor for any.
type memoryNetwork struct {
	port  uint16
	hosts sync.Map // of *memoryHost, by address
}

func newMemoryNetwork(t testing.TB) *memoryNetwork {
	// A client that misses a daemon's socket tries its address on the real
	// network, so the hosts use a port number that the test holds.
	held, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = held.Close() })
	return &memoryNetwork{port: held.Addr().(*net.TCPAddr).AddrPort().Port()}
}

func (n *memoryNetwork) find(addr string) *memoryHost {
	found, _ := n.hosts.Load(addr)
	host, _ := found.(*memoryHost)
	return host
}

// memoryHost is one node's transport.Network.
type memoryHost struct {
	network *memoryNetwork
	addr    netip.AddrPort
	streams chan net.Conn
	packets chan packet
	dead    context.Context
	kill    context.CancelFunc // resets its connections and refuses more, as the end of a process does
	conns   sync.Map           // the set of its open *memoryConn
}

type packet struct {
	data []byte
	from netip.AddrPort
}

func (n *memoryNetwork) host(number int) *memoryHost {
	h := &memoryHost{network: n, streams: make(chan net.Conn), packets: make(chan packet, 64)}
	h.addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 1, byte(number / 250), byte(1 + number%250)}), n.port)
	h.dead, h.kill = context.WithCancel(context.Background())
	return h
}

func (h *memoryHost) Listen(string) (net.Listener, net.PacketConn, error) {
	h.network.hosts.Store(h.addr.String(), h)
	return memoryListener{h}, memoryPackets{host: h}, nil
}

func (h *memoryHost) Dial(ctx context.Context, addr string) (net.Conn, error) {
	refused := fmt.Errorf("dial %s: %w", addr, syscall.ECONNREFUSED)
	to := h.network.find(addr)
	if to == nil || to.dead.Err() != nil || h.dead.Err() != nil {
		return nil, refused
	}
	near, far := net.Pipe()
	accepted := to.adopt(far)
	select {
	case to.streams <- accepted:
		return h.adopt(near), nil
	case <-to.dead.Done():
		return nil, refused
	case <-ctx.Done():
		_ = accepted.Close()
		return nil, ctx.Err()
	}
}

// sent returns the bytes that the host has written to each of its open connections.
func (h *memoryHost) sent() map[*memoryConn]int64 {
	sent := map[*memoryConn]int64{}
	for conn := range h.conns.Range {
		sent[conn.(*memoryConn)] = conn.(*memoryConn).sent.Load()
	}
	return sent
}

type memoryConn struct {
	net.Conn
	host   *memoryHost
	unbind func() bool
	sent   atomic.Int64
}

func (h *memoryHost) adopt(pipe net.Conn) net.Conn {
	conn := &memoryConn{Conn: pipe, host: h, unbind: context.AfterFunc(h.dead, func() { _ = pipe.Close() })}
	h.conns.Store(conn, nil)
	return conn
}

func (c *memoryConn) Write(data []byte) (int, error) {
	c.sent.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func (c *memoryConn) Close() error {
	c.unbind()
	c.host.conns.Delete(c)
	return c.Conn.Close()
}

type memoryListener struct{ host *memoryHost }

func (l memoryListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.host.addr) }

func (l memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.host.streams:
		return conn, nil
	case <-l.host.dead.Done():
		return nil, net.ErrClosed
	}
}

func (l memoryListener) Close() error {
	l.host.kill()
	return nil
}

// memoryPackets has only the methods that gossip uses.
type memoryPackets struct {
	net.PacketConn
	host *memoryHost
}

func (memoryPackets) Close() error { return nil }

func (p memoryPackets) ReadFrom(buffer []byte) (int, net.Addr, error) {
	select {
	case packet := <-p.host.packets:
		return copy(buffer, packet.data), net.UDPAddrFromAddrPort(packet.from), nil
	case <-p.host.dead.Done():
		return 0, nil, net.ErrClosed
	}
}

func (p memoryPackets) WriteTo(data []byte, addr net.Addr) (int, error) {
	if to := p.host.network.find(addr.String()); to != nil && p.host.dead.Err() == nil {
		select {
		case to.packets <- packet{bytes.Clone(data), p.host.addr}:
		default:
		}
	}
	return len(data), nil
}
