// Package transport connects daemons and clients: one port per daemon, TLS
// keyed by the cluster's secret, a handshake that checks who is at each end,
// and concurrent calls over one connection.
package transport

import (
	"context"
	"errors"
	"net"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/socket"
)

// Network is where an Endpoint listens and dials. Tests supply their own.
type Network interface {
	// Listen opens one port for both streams and gossip packets.
	Listen(addr string) (net.Listener, net.PacketConn, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

// TCP is the real network: TCP, and UDP on the same port number.
type TCP struct{}

// Listen implements Network.
func (TCP) Listen(addr string) (net.Listener, net.PacketConn, error) {
	for attempt := 0; ; attempt++ {
		streams, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, nil, err
		}
		packets, err := net.ListenPacket("udp", streams.Addr().String())
		if err == nil {
			return quickListener{streams}, packets, nil
		}
		_ = streams.Close()
		// A port that the kernel picked for TCP may be taken for UDP.
		if attempt == 20 || !strings.HasSuffix(addr, ":0") || !errors.Is(err, syscall.EADDRINUSE) {
			return nil, nil, err
		}
	}
}

// Dial implements Network.
func (TCP) Dial(ctx context.Context, addr string) (net.Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	return socket.Quick(conn), err
}

type quickListener struct{ net.Listener }

func (l quickListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return socket.Quick(conn), err
}
