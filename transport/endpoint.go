package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

// Config describes a daemon's Endpoint.
type Config struct {
	Network Network
	Listen  string
	Secret  Secret
	Epoch   uint64
	Member  proc.MemberID
	// Resolve lists the addresses where a member may be. The handshake tells
	// which is right, so old ones do no harm.
	Resolve func(proc.MemberID) []string
	Log     *slog.Logger
}

// Endpoint is one daemon's port and local socket, and its connections to peers.
type Endpoint struct {
	*Dialer
	// Mux answers the Calls channel. Register its methods before Serve.
	Mux Mux

	config  Config
	boot    uint64
	streams net.Listener
	packets net.PacketConn
	local   net.Listener
	index   func() uint64
	webTLS  func() (*tls.Config, error) // nil unless HTTPS is served
	ctx     context.Context
	stop    context.CancelFunc

	mu       sync.Mutex
	handlers map[Channel]func(net.Conn)
	peers    map[proc.MemberID]*peer
}

// Listen opens the port. Connections wait there until Serve.
func Listen(config Config) (*Endpoint, error) {
	e := &Endpoint{
		Dialer:   NewDialer(config.Network, config.Secret, config.Epoch),
		config:   config,
		boot:     rand.Uint64(),
		handlers: map[Channel]func(net.Conn){},
		peers:    map[proc.MemberID]*peer{},
	}
	var err error
	if e.streams, e.packets, err = config.Network.Listen(config.Listen); err != nil {
		return nil, err
	}
	if e.local, err = listenLocal(); err != nil {
		return nil, errors.Join(err, e.streams.Close(), e.packets.Close())
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.handlers[Calls] = func(conn net.Conn) { e.adopt(NewConn(conn, &e.Mux, 0)) }
	return e, nil
}

// Member returns this daemon's identity.
func (e *Endpoint) Member() proc.MemberID { return e.config.Member }

// Addr returns the address of the port.
func (e *Endpoint) Addr() string { return e.streams.Addr().String() }

// LocalAddr returns the name of the local socket.
func (e *Endpoint) LocalAddr() string { return e.local.Addr().String() }

// Packets returns the port's gossip socket.
func (e *Endpoint) Packets() net.PacketConn { return e.packets }

// Handle gives each connection on a channel to handler, which must close it.
// A nil handler turns the channel away.
func (e *Endpoint) Handle(channel Channel, handler func(net.Conn)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.handlers[channel] = handler
}

func (e *Endpoint) handler(channel Channel) func(net.Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.handlers[channel]
}

// Serve starts accepting connections. index supplies Welcome.Index.
func (e *Endpoint) Serve(index func() uint64) {
	e.index = index
	go e.accept(e.streams, e.secure)
	go e.accept(e.local, func(conn net.Conn) error {
		if err := checkOwner(conn); err != nil {
			return err
		}
		return e.admit(conn)
	})
}

// Close closes the port and every connection that carries calls.
func (e *Endpoint) Close() error {
	err := errors.Join(e.streams.Close(), e.packets.Close(), e.local.Close())
	e.stop()
	return err
}

// adopt ties conn's life to the endpoint's.
func (e *Endpoint) adopt(conn *Conn) {
	forget := context.AfterFunc(e.ctx, func() { _ = conn.Close() })
	context.AfterFunc(conn.ctx, func() { forget() })
}

func (e *Endpoint) accept(listener net.Listener, serve func(net.Conn) error) {
	for {
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, as a rule, which passes
			e.config.Log.Warn("accept", "error", err)
			notify.Pause(e.ctx, 100*time.Millisecond, nil)
			continue
		}
		go func() {
			if err := serve(raw); err != nil {
				// Only at debug level, or a stranger could fill the disk.
				e.config.Log.Debug("connection refused", "from", raw.RemoteAddr(), "error", err)
				_ = raw.Close()
			}
		}()
	}
}

func (e *Endpoint) admit(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	var theirs hello
	if err := wire.Read(conn, &theirs); err != nil {
		return err
	}
	own := e.hello
	own.To = e.config.Member
	welcome := Welcome{Refusal: theirs.refusal(own), Member: e.config.Member, Epoch: own.Epoch, Boot: e.boot, Index: e.index()}
	if theirs.Cluster == own.Cluster {
		e.meet(theirs.Epoch)
	}
	handler := e.handler(theirs.Channel)
	if welcome.Refusal == "" && handler == nil {
		welcome.Refusal = fmt.Sprintf("it does not serve channel %d", theirs.Channel)
	}
	if err := wire.Write(conn, &welcome); err != nil {
		return err
	}
	if welcome.Refusal != "" {
		return errors.New(welcome.Refusal)
	}
	_ = conn.SetDeadline(time.Time{})
	handler(conn)
	return nil
}
