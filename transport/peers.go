package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

const (
	peerPatience = 6 * time.Second
	// dialStagger is how long one candidate has to itself before the next is tried too.
	dialStagger = 100 * time.Millisecond
)

// ErrGone means that a member's process is provably not where it was: each of
// its addresses refused the connection or reached someone else. Silence, as
// from a frozen or cut-off host, is never ErrGone.
var ErrGone = fault.Unreachable.Errorf("the daemon is not running")

// Link is a connection that has passed the handshake.
type Link struct {
	net.Conn
	Welcome Welcome
}

// DialFirst returns the first of n candidates to connect. It starts them in
// order, each as soon as the one before has failed or been slow, so a dead
// address costs little. If all fail it returns their errors.
func DialFirst(ctx context.Context, n int, dial func(ctx context.Context, i int) (Link, error)) (Link, []error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		link Link
		err  error
	}
	outcomes, decided := make(chan outcome), make(chan struct{})
	defer close(decided)
	attempt := func(i int) {
		link, err := dial(ctx, i)
		select {
		case outcomes <- outcome{link, err}:
		case <-decided:
			if err == nil {
				_ = link.Close()
			}
		}
	}
	var errs []error
	for started := 0; len(errs) < n; {
		var slow <-chan time.Time
		if started < n {
			go attempt(started)
			started++
			slow = time.After(dialStagger)
		}
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.link, nil
			}
			errs = append(errs, o.err)
		case <-slow:
		}
	}
	if n == 0 {
		errs = append(errs, errors.New("no address is known"))
	}
	return Link{}, errs
}

// DialMember opens a new connection to a member, which may be this one.
func (e *Endpoint) DialMember(ctx context.Context, member proc.MemberID, channel Channel) (Link, error) {
	if member == e.config.Member {
		return e.dialSelf(channel)
	}
	addrs := e.config.Resolve(member)
	link, errs := DialFirst(ctx, len(addrs), func(ctx context.Context, i int) (Link, error) {
		conn, welcome, err := e.Dial(ctx, addrs[i], member, channel)
		return Link{conn, welcome}, err
	})
	if errs == nil {
		return link, nil
	}
	unproven := slices.IndexFunc(errs, func(err error) bool {
		return !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, ErrWrongMember)
	})
	if unproven < 0 {
		return link, ErrGone
	}
	return link, fault.Unreachable.Errorf("%v", errs[unproven])
}

func (e *Endpoint) dialSelf(channel Channel) (Link, error) {
	handler := e.handler(channel)
	if handler == nil {
		return Link{}, fmt.Errorf("channel %d is not served", channel)
	}
	near, far := net.Pipe()
	go handler(far)
	return Link{near, Welcome{Member: e.config.Member, Boot: e.boot}}, nil
}

// peer is one attempt to connect, shared by all who want that member.
type peer struct {
	ready chan struct{} // closed when conn or err is set
	conn  *Conn
	err   error
}

func (p *peer) dead() bool {
	select {
	case <-p.ready:
		return p.err != nil || p.conn.ctx.Err() != nil
	default:
		return false
	}
}

// Peer returns the shared connection for calls to a member.
func (e *Endpoint) Peer(ctx context.Context, member proc.MemberID) (*Conn, error) {
	e.mu.Lock()
	p := e.peers[member]
	if p == nil || p.dead() {
		p = &peer{ready: make(chan struct{})}
		e.peers[member] = p
		go e.connect(p, member)
	}
	e.mu.Unlock()
	select {
	case <-p.ready:
		return p.conn, p.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *Endpoint) connect(p *peer, member proc.MemberID) {
	defer close(p.ready)
	var link Link
	if link, p.err = e.DialMember(e.ctx, member, Calls); p.err == nil {
		p.conn = link.Calls(peerPatience)
		e.adopt(p.conn)
	}
}

// Calls starts making calls on a link to the Calls channel; see NewConn.
func (l Link) Calls(patience time.Duration) *Conn {
	conn := NewConn(l.Conn, nil, patience)
	conn.Welcome = l.Welcome
	return conn
}
