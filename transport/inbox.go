package transport

import (
	"net"
	"sync"
)

// Inbox presents one channel of an Endpoint as a net.Listener, for libraries
// that want to accept connections themselves.
type Inbox struct {
	endpoint *Endpoint
	channel  Channel
	conns    chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

// Inbox starts serving a channel. Closing the Inbox stops that.
func (e *Endpoint) Inbox(channel Channel) *Inbox {
	in := &Inbox{endpoint: e, channel: channel, conns: make(chan net.Conn), closed: make(chan struct{})}
	e.Handle(channel, func(conn net.Conn) {
		select {
		case in.conns <- conn:
		case <-in.closed:
			_ = conn.Close()
		}
	})
	return in
}

// Conns delivers the connections, as an alternative to Accept.
func (in *Inbox) Conns() <-chan net.Conn { return in.conns }

// Accept implements net.Listener.
func (in *Inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-in.conns:
		return conn, nil
	case <-in.closed:
		return nil, net.ErrClosed
	}
}

// Addr implements net.Listener.
func (in *Inbox) Addr() net.Addr { return in.endpoint.streams.Addr() }

// Close implements net.Listener.
func (in *Inbox) Close() error {
	in.once.Do(func() {
		in.endpoint.Handle(in.channel, nil)
		close(in.closed)
	})
	return nil
}
