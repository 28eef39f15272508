package membership

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/muster-hpc/muster/transport"
)

// wire runs memberlist over a daemon's one port: packets by UDP, under the
// gossip key, and streams through the same handshake as all the rest.
type wire struct {
	endpoint  *transport.Endpoint
	advertise netip.AddrPort
	inbox     *transport.Inbox
	packets   chan *memberlist.Packet
}

func newWire(endpoint *transport.Endpoint, advertise string) (*wire, error) {
	addr, err := netip.ParseAddrPort(advertise)
	if err != nil {
		return nil, fmt.Errorf("address to advertise: %w", err)
	}
	w := &wire{endpoint, addr, endpoint.Inbox(transport.Gossip), make(chan *memberlist.Packet, 64)}
	go w.receive()
	return w, nil
}

// receive runs until the endpoint closes, and drops what memberlist has no room for.
func (w *wire) receive() {
	buffer := make([]byte, 2048) // memberlist sends 1,400 bytes at most
	for {
		n, from, err := w.endpoint.Packets().ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if n > 0 {
			select {
			case w.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
			default:
			}
		}
	}
}

func (w *wire) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return w.advertise.Addr().AsSlice(), int(w.advertise.Port()), nil
}

// WriteTo hides errors, as a lossy network would. After most kinds of error
// memberlist drops the probe, and so would never suspect the peer.
func (w *wire) WriteTo(packet []byte, addr string) (time.Time, error) {
	if to, err := netip.ParseAddrPort(addr); err == nil {
		_, _ = w.endpoint.Packets().WriteTo(packet, net.UDPAddrFromAddrPort(to))
	}
	return time.Now(), nil
}

func (w *wire) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, _, err := w.endpoint.Dial(ctx, addr, "", transport.Gossip)
	return conn, err
}

func (w *wire) PacketCh() <-chan *memberlist.Packet { return w.packets }
func (w *wire) StreamCh() <-chan net.Conn           { return w.inbox.Conns() }
func (w *wire) Shutdown() error                     { return w.inbox.Close() }
