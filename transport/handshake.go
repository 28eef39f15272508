package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

// Version is the protocol version. Peers that differ refuse each other.
const Version = 1

const handshakeTimeout = 3 * time.Second

// Channel says what a connection carries after the handshake.
type Channel uint8

// The channels that share a daemon's port.
const (
	Calls Channel = iota
	Raft
	Gossip
	Snapshot
	web // never asked for in a handshake; see Endpoint.Web
)

// ErrWrongMember means that another member answers at the dialled address.
var ErrWrongMember = errors.New("another node answers at that address")

// ErrEarlierEpoch means that the daemon which refused is of an earlier epoch, and now knows it.
var ErrEarlierEpoch = errors.New("it has been superseded")

type hello struct {
	Version int
	Cluster string
	Epoch   uint64        // 0 from a client, which may talk to any epoch
	To      proc.MemberID // empty for whoever answers
	Channel Channel
}

// Welcome is a daemon's answer to the handshake.
type Welcome struct {
	Refusal string
	Member  proc.MemberID
	Epoch   uint64
	Boot    uint64 // differs for each daemon process
	Index   uint64 // the log index that the daemon has applied
}

// refusal says why a daemon that would itself send own must turn h away.
func (h hello) refusal(own hello) string {
	switch {
	case h.Version != own.Version:
		return fmt.Sprintf("it speaks protocol version %d, not %d", own.Version, h.Version)
	case h.Cluster != own.Cluster:
		return "it belongs to another cluster"
	case h.Epoch != 0 && h.Epoch != own.Epoch:
		return fmt.Sprintf("it is in epoch %d of the cluster, not %d", own.Epoch, h.Epoch)
	case h.To != "" && h.To != own.To:
		return ErrWrongMember.Error()
	}
	return ""
}

// Dialer opens connections to a cluster's daemons.
type Dialer struct {
	network Network
	hello   hello
	tls     func() (*tls.Config, error) // lazy, since a local client never needs it
	// superseded is closed, by supersede, on meeting a later epoch of the cluster.
	superseded chan struct{}
	supersede  func()
}

// NewDialer returns a Dialer. Clients pass epoch 0.
func NewDialer(network Network, secret Secret, epoch uint64) *Dialer {
	superseded := make(chan struct{})
	return &Dialer{
		superseded: superseded,
		supersede:  sync.OnceFunc(func() { close(superseded) }),
		network:    network,
		hello:      hello{Version: Version, Cluster: secret.Cluster(), Epoch: epoch},
		tls:        sync.OnceValues(secret.tlsConfig),
	}
}

// Dial connects to addr and checks that the member to answers there, unless
// to is empty. An address that starts with "@" is a local socket.
func (d *Dialer) Dial(ctx context.Context, addr string, to proc.MemberID, channel Channel) (net.Conn, Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := d.open(ctx, addr)
	if err != nil {
		return nil, Welcome{}, err
	}
	interrupt := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	welcome, err := d.greet(conn, to, channel)
	d.meet(welcome.Epoch)
	if !interrupt() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, Welcome{}, fmt.Errorf("connect to %s: %w", addr, err)
	}
	return conn, welcome, nil
}

// Superseded returns a channel that is closed once a daemon of a later epoch has
// been met. History has then been forked, and this side of it must stop.
func (d *Dialer) Superseded() <-chan struct{} { return d.superseded }

func (d *Dialer) meet(epoch uint64) {
	if d.hello.Epoch != 0 && epoch > d.hello.Epoch {
		d.supersede()
	}
}

func (d *Dialer) open(ctx context.Context, addr string) (net.Conn, error) {
	if isLocal(addr) {
		return dialLocal(ctx, addr)
	}
	config, err := d.tls()
	if err != nil {
		return nil, err
	}
	conn, err := d.network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return underTLS(tls.Client, conn, config), nil
}

func (d *Dialer) greet(conn net.Conn, to proc.MemberID, channel Channel) (Welcome, error) {
	h := d.hello
	h.To, h.Channel = to, channel
	var welcome Welcome
	if err := wire.Write(conn, &h); err != nil {
		return welcome, err
	}
	switch err := wire.Read(conn, &welcome); {
	case err != nil:
		return welcome, err
	case to != "" && welcome.Member != to:
		return welcome, ErrWrongMember
	case welcome.Refusal != "" && welcome.Epoch < h.Epoch:
		return welcome, fmt.Errorf("refused: %s; %w", welcome.Refusal, ErrEarlierEpoch)
	case welcome.Refusal != "":
		return welcome, errors.New("refused: " + welcome.Refusal)
	}
	return welcome, nil
}
