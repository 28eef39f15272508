// Package connect keeps a client in touch with some daemon of a cluster.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	// patience is how long a daemon may ignore pings before another is tried.
	patience = 2 * time.Second
	// redialTime covers a daemon's restart by its keeper.
	redialTime = 3 * time.Second
	// quorumTime is how long a call goes on trying other daemons for a quorum.
	quorumTime = 4 * time.Second
)

// ErrNoCluster means that no daemon is running, or that none can be reached.
var ErrNoCluster = errors.New("no cluster")

// Session is a connection to one daemon at a time. It is safe for concurrent use.
type Session struct {
	Dir    clusterdir.Dir
	via    string
	dialer *transport.Dialer
	use    *os.File // keeps a transient cluster up
	ledger

	conn    atomic.Pointer[transport.Conn]
	dialing chan struct{} // held by the one caller that connects for all
	closed  context.Context
	close   context.CancelFunc

	mu   sync.Mutex
	next string // the daemon to try first
	last string // the one last connected to
}

// Open connects to the daemon named via, or if that is empty to any.
func Open(ctx context.Context, dir clusterdir.Dir, via string) (*Session, error) {
	secret, err := dir.Secret()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s; start one with `muster up`, or name its directory with --dir", ErrNoCluster, dir)
	} else if err != nil {
		return nil, err
	}
	s := newSession(dir, via, transport.NewDialer(transport.TCP{}, secret, 0))
	if settings, err := dir.Settings(); err != nil {
		return nil, err
	} else if settings.Transient {
		s.use, _ = dir.Use() // without it the cluster may end sooner, no more
	}
	if _, err := s.connect(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func newSession(dir clusterdir.Dir, via string, dialer *transport.Dialer) *Session {
	s := &Session{Dir: dir, via: via, dialer: dialer, dialing: make(chan struct{}, 1), next: os.Getenv("MUSTER_NODE")}
	s.closed, s.close = context.WithCancel(context.Background())
	s.init(s.sendCommands)
	return s
}

// Close ends the session and the calls in it.
func (s *Session) Close() error {
	s.close()
	if conn := s.conn.Load(); conn != nil {
		_ = conn.Close()
	}
	if s.use != nil {
		_ = s.use.Close()
	}
	return nil
}

func (s *Session) connect(ctx context.Context) (*transport.Conn, error) {
	if conn := s.conn.Load(); conn != nil && conn.Err() == nil {
		return conn, nil
	}
	deadline := time.Now().Add(redialTime)
	select {
	case s.dialing <- struct{}{}:
		defer func() { <-s.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for backoff := (notify.Backoff{Max: 50 * time.Millisecond}); s.closed.Err() == nil; {
		if conn := s.conn.Load(); conn != nil && conn.Err() == nil {
			return conn, nil
		}
		hopeful, err := s.dial(ctx)
		switch {
		case err == nil, s.closed.Err() != nil:
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !hopeful || time.Now().After(deadline):
			return nil, err
		default:
			backoff.Pause(ctx, nil)
		}
	}
	if conn := s.conn.Load(); conn != nil {
		_ = conn.Close() // it may have been made as the session closed
	}
	return nil, net.ErrClosed
}

// dial tries each daemon once. If all fail it says whether any may be restarting.
func (s *Session) dial(ctx context.Context) (hopeful bool, err error) {
	names, err := s.candidates()
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*redialTime) // however many silent hosts there are
	defer cancel()
	defer context.AfterFunc(s.closed, cancel)()
	var alive atomic.Bool
	members := make([]atomic.Pointer[proc.MemberID], len(names))
	link, errs := transport.DialFirst(ctx, len(names), func(ctx context.Context, i int) (transport.Link, error) {
		contact, err := s.Dir.Contact(names[i])
		if err != nil {
			return transport.Link{}, err
		}
		members[i].Store(&contact.Member)
		link, err := Dial(ctx, s.dialer, contact)
		if err != nil && !contact.Dead() {
			alive.Store(true)
		}
		return link, err
	})
	switch {
	case errs == nil:
		s.mu.Lock()
		for i, name := range names {
			if member := members[i].Load(); member != nil && *member == link.Welcome.Member {
				s.last, s.next = name, ""
			}
		}
		s.mu.Unlock()
		s.see(link.Welcome.Index)
		s.conn.Store(link.Calls(patience))
		return true, nil
	case s.via != "":
		return alive.Load(), fault.Unreachable.Errorf("the daemon of %s does not answer: %v", names[0], errs[0])
	case alive.Load():
		return true, fmt.Errorf("%w in reach: no daemon of %s answers (%s)", ErrNoCluster, s.Dir, errs[len(errs)-1].Error())
	}
	return false, s.stopped()
}

func (s *Session) stopped() error {
	return fmt.Errorf("%w is running in %s; `muster up` resumes the one that was", ErrNoCluster, s.Dir)
}

// Dial connects to one daemon: by its local socket if that is here, else by its port.
func Dial(ctx context.Context, dialer *transport.Dialer, contact clusterdir.Contact) (transport.Link, error) {
	return DialChannel(ctx, dialer, contact, transport.Calls)
}

// DialChannel is Dial for any channel.
func DialChannel(ctx context.Context, dialer *transport.Dialer, contact clusterdir.Contact, channel transport.Channel) (link transport.Link, err error) {
	if contact.Keeper.Local() {
		link.Conn, link.Welcome, err = dialer.Dial(ctx, contact.Socket, contact.Member, channel)
		if err == nil || ctx.Err() != nil || !contact.Daemon.Alive() { // else it is in another network namespace
			return link, err
		}
	}
	addrs := contact.Addrs()
	link, errs := transport.DialFirst(ctx, len(addrs), func(ctx context.Context, i int) (link transport.Link, err error) {
		link.Conn, link.Welcome, err = dialer.Dial(ctx, addrs[i], contact.Member, channel)
		return link, err
	})
	return link, cmp.Or(errs...)
}

// candidates lists the daemons to try, starting after the one that last failed.
func (s *Session) candidates() ([]string, error) {
	names := s.Dir.ContactNames()
	switch {
	case len(names) == 0:
		return nil, s.stopped()
	case slices.Contains(names, s.via):
		return []string{s.via}, nil
	case s.via != "":
		contact, err := fsm.Resolve(s.via, s.Dir.Contacts(), func(c clusterdir.Contact) (string, []string) { return c.Name, c.Aliases })
		if err != nil {
			return nil, fmt.Errorf("%w among the running daemons; `muster nodes` lists them", err)
		}
		return []string{contact.Name}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	first := slices.Index(names, s.next)
	if first < 0 {
		first = slices.Index(names, s.last) + 1
	}
	return slices.Concat(names[first:], names[:first]), nil
}
