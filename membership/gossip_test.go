package membership

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// host is a daemon's network, which records its packets and can be unplugged.
type host struct {
	transport.TCP
	*Gossip
	endpoint  *transport.Endpoint
	unplugged *atomic.Bool

	mu   sync.Mutex
	sent [][]byte
}

type tap struct {
	net.PacketConn
	host *host
}

func (h *host) Listen(addr string) (net.Listener, net.PacketConn, error) {
	streams, packets, err := h.TCP.Listen(addr)
	return streams, tap{packets, h}, err
}

func (h *host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if h.unplugged.Load() {
		return nil, syscall.EHOSTUNREACH
	}
	return h.TCP.Dial(ctx, addr)
}

func (t tap) WriteTo(packet []byte, to net.Addr) (int, error) {
	if t.host.unplugged.Load() {
		return 0, syscall.EHOSTUNREACH
	}
	t.host.mu.Lock()
	t.host.sent = append(t.host.sent, bytes.Clone(packet))
	t.host.mu.Unlock()
	return t.PacketConn.WriteTo(packet, to)
}

func (h *host) packets() [][]byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.sent)
}

// lab runs gossip with short timers. Streams always use the lab's secret.
type lab struct {
	t         *testing.T
	secret    transport.Secret
	unplugged atomic.Bool
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	return &lab{t: t, secret: transport.NewSecret()}
}

func (l *lab) start(member proc.MemberID, gossipSecret transport.Secret, expected ...*host) *host {
	h := &host{unplugged: &l.unplugged}
	var err error
	h.endpoint, err = transport.Listen(transport.Config{Network: h, Listen: "127.0.0.1:0", Secret: l.secret, Member: member, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		l.t.Fatal(err)
	}
	timers := memberlist.DefaultLANConfig()
	timers.ProbeInterval, timers.ProbeTimeout, timers.GossipInterval = 50*time.Millisecond, 25*time.Millisecond, 10*time.Millisecond
	timers.GossipToTheDeadTime, timers.AwarenessMaxMultiplier, timers.SuspicionMaxTimeoutMult = 0, 1, 1
	h.Gossip, err = start(Config{Endpoint: h.endpoint, Secret: gossipSecret, Advertise: h.endpoint.Addr(), Expected: func() (addrs []string) {
		for _, other := range expected {
			addrs = append(addrs, other.endpoint.Addr())
		}
		return addrs
	}}, timers, 50*time.Millisecond)
	if err != nil {
		l.t.Fatal(err)
	}
	h.endpoint.Serve(func() uint64 { return 0 })
	l.t.Cleanup(func() {
		l.unplugged.Store(true)
		_, _ = h.Close(), h.endpoint.Close()
	})
	return h
}

func (l *lab) eventually(what string, holds func() bool) {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), 30*time.Second)
	defer cancel()
	for !holds() {
		if !notify.Pause(ctx, 5*time.Millisecond, nil) {
			l.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (h *host) sees(letters string) bool {
	return slices.Equal(slices.Sorted(slices.Values(h.Peers())), members(letters))
}

func TestGossipFindsPeersAndHeals(t *testing.T) {
	l := newLab(t)
	a := l.start("a", l.secret)
	b := l.start("b", l.secret, a)
	c := l.start("c", l.secret, b)
	whole := func() bool {
		return a.sees("bc") && b.sees("ac") && c.sees("ab") && len(a.Vanished()) == 0 && slices.Equal(a.Addrs("c"), []string{c.endpoint.Addr()})
	}
	l.eventually("all know all", whole)

	l.unplugged.Store(true)
	l.eventually("each is alone", func() bool { return a.sees("") && b.sees("") && c.sees("") })
	if vanished := a.Vanished(); len(vanished) != 2 || !vanished["b"] || !vanished["c"] {
		t.Errorf("vanished: %v", vanished)
	}
	l.unplugged.Store(false)
	l.eventually("the partition heals", whole)
}

func TestMemberIsFoundAtANewAddress(t *testing.T) {
	l := newLab(t)
	a := l.start("a", l.secret)
	old := l.start("b", l.secret, a)
	l.eventually("it is known", func() bool { return a.sees("b") })
	_ = old.Close()
	moved := l.start("b", l.secret, a)
	l.eventually("only the new address is known", func() bool { return slices.Equal(a.Addrs("b"), []string{moved.endpoint.Addr()}) })
}

func TestGossipIsUnreadableWithAnotherKey(t *testing.T) {
	const name = "a-member-with-a-long-name"
	l := newLab(t)
	a := l.start(name, l.secret)
	b := l.start("b", l.secret, a)
	stranger := l.start("x", transport.NewSecret())
	if n, _ := stranger.list.Join([]string{a.endpoint.Addr()}); n > 0 {
		t.Error("joined with another key")
	}
	l.eventually("there has been gossip", func() bool { return a.sees("b") && len(a.packets()) > 10 })
	for _, packet := range append(a.packets(), b.packets()...) {
		if bytes.Contains(packet, []byte(name)) || bytes.Contains(packet, []byte(a.list.LocalNode().Name)) {
			t.Fatalf("a packet is in the clear: %q", packet)
		}
	}
	if !stranger.sees("") || len(a.Addrs("x")) > 0 {
		t.Errorf("the stranger sees %v, and is seen at %v", stranger.Peers(), a.Addrs("x"))
	}
}
