package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	// slowHead is how long a call may take before others are asked whether the
	// head has changed. A frozen head resets no connection.
	slowHead = 100 * time.Millisecond
	// Rounds of asking start short, as daemons that know more may be starting.
	firstRound   = 4 * time.Millisecond
	longestRound = time.Second
	retryMax     = 100 * time.Millisecond
)

// Head is a daemon that won a term. It may have been deposed since.
type Head struct {
	Member proc.MemberID
	Term   uint64
}

// methodWho waits until the callee knows of a head after the given term.
const methodWho transport.Method[uint64, Head] = "who"

// headTracker holds the latest head that this daemon has heard of.
type headTracker struct {
	changed notify.Signal
	wanted  chan struct{} // asks for a search

	mu   sync.Mutex
	head Head
}

func (t *headTracker) learn(head Head) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if head.Term > t.head.Term {
		t.head = head
		t.changed.Raise()
	}
}

func (t *headTracker) current() (Head, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.head, t.changed.Next()
}

func (t *headTracker) search() {
	select {
	case t.wanted <- struct{}{}:
	default:
	}
}

func (t *headTracker) serveWho(ctx context.Context, after uint64) (head Head, err error) {
	err = t.changed.Until(ctx, func() bool {
		head, _ = t.current()
		return head.Term > after
	})
	return head, err
}

// Head returns the latest head known, and a channel that closes when there is a later one.
func (s *Store) Head() (Head, <-chan struct{}) { return s.heads.current() }

func (s *Store) searchHeads() {
	for round := firstRound; ; round = min(2*round, longestRound) {
		select {
		case <-s.heads.wanted:
		case <-s.ctx.Done():
			return
		}
		if s.fedByOthers() {
			round = firstRound / 2
			notify.Pause(s.ctx, retryMax, nil)
			continue
		}
		known, changed := s.heads.current()
		ctx, cancel := context.WithTimeout(s.ctx, round)
		go notify.CancelOn(ctx, changed, cancel)
		var asking sync.WaitGroup
		for _, member := range s.informants() {
			asking.Go(func() {
				if head, err := methodWho.Ask(ctx, s.config.Endpoint, member, known.Term); err == nil {
					s.heads.learn(head)
				} else if errors.Is(err, transport.ErrGone) {
					s.peers.drop(member)
				}
			})
		}
		asking.Wait()
		notify.Pause(ctx, retryMax, nil) // at once, unless nobody could be reached
		cancel()
		if latest, _ := s.heads.current(); latest != known {
			round = firstRound / 2
		}
	}
}

// askHead makes one attempt at a call to the head, and abandons it if a later
// head appears. The error is fault.NotHead if the call certainly had no effect.
func askHead[Request, Reply any](ctx context.Context, s *Store, method transport.Method[Request, Reply], request Request) (Reply, error) {
	var none Reply
	head, changed := s.heads.current()
	if head.Member == "" {
		return none, fault.NotHead
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for notify.Pause(ctx, slowHead, changed) {
			if now, _ := s.heads.current(); now != head {
				cancel()
				return
			}
			s.heads.search()
		}
	}()
	conn, err := s.config.Endpoint.Peer(ctx, head.Member)
	if err != nil {
		return none, fault.NotHead
	}
	reply, err := method.Call(ctx, conn, request)
	if err != nil && ctx.Err() != nil {
		return none, fault.Unreachable
	}
	return reply, err
}

// persist repeats attempt until a head has answered it. If ctx ends first the
// error is fault.NoQuorum, or fault.Unknown if some attempt may have got through.
func (s *Store) persist(ctx context.Context, attempt func() error) error {
	backoff := notify.Backoff{Max: retryMax}
	uncertain := false
	for {
		_, changed := s.heads.current()
		switch err := attempt(); {
		case errors.Is(err, fault.NotHead):
		case errors.Is(err, fault.Unreachable), errors.Is(err, fault.Unknown), err != nil && ctx.Err() != nil:
			uncertain = true
		default:
			return err
		}
		s.heads.search()
		if !backoff.Pause(ctx, changed) || s.ctx.Err() != nil {
			break
		}
	}
	if uncertain {
		return fault.Unknown.Errorf("no quorum: the head stopped answering, so the request may or may not have taken effect%s", s.ownTrouble())
	}
	return s.noQuorum()
}

func (s *Store) noQuorum() error {
	return fault.NoQuorum.Errorf("no quorum: a majority of the voters is down or out of reach, so there is no head%s", s.ownTrouble())
}

// AskHead calls a method on whichever daemon is head, again after each
// failover, until ctx ends. The callee returns fault.NotHead if it is not.
func AskHead[Request, Reply any](ctx context.Context, s *Store, method transport.Method[Request, Reply], request Request) (reply Reply, err error) {
	err = s.persist(ctx, func() (err error) {
		reply, err = askHead(ctx, s, method, request)
		return err
	})
	return reply, err
}
