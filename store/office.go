package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const confirmTimeout = 500 * time.Millisecond

// Office is this daemon's time as head, for one term.
type Office struct {
	Term uint64

	store    *Store
	raft     *consensus
	ctx      context.Context
	end      context.CancelFunc
	ready    chan struct{} // closed once the term's first entry is applied
	confirms batch.Batcher[struct{}, uint64]
}

// Context ends with the term.
func (o *Office) Context() context.Context { return o.ctx }

// Office returns the current term if this daemon is head, else fault.NotHead.
func (s *Store) Office(ctx context.Context) (*Office, error) {
	if o := s.office.Load(); o != nil {
		select {
		case <-o.ready:
			return o, nil
		case <-o.ctx.Done():
		case <-ctx.Done():
		}
	}
	return nil, fault.NotHead
}

// leaderChanged runs on Raft's main loop, so it sees every change, with the
// right term, and must not block.
func (s *Store) leaderChanged(c *consensus, leader proc.MemberID) {
	head := Head{leader, c.CurrentTerm()}
	var next *Office
	if leader == s.self {
		next = &Office{Term: head.Term, store: s, raft: c, ready: make(chan struct{})}
		next.ctx, next.end = context.WithCancel(c.ctx)
		next.confirms.Run = batch.ForAll(func() (uint64, error) { return next.confirm(witness{}) })
		go next.hold()
	}
	if last := s.office.Swap(next); last != nil {
		last.end()
	}
	if leader != "" {
		s.heads.learn(head)
	}
	if leader != "" && leader != s.self && head.Term > c.watched {
		c.watched = head.Term
		go s.watchHead(c, head)
	}
}

// hold commits the term's first entry. Only then is the state known to hold
// all that earlier heads committed.
func (o *Office) hold() {
	lead, _ := fsm.Encode(&fsm.Lead{Head: o.store.self, Term: o.Term}, 0)
	// Raft goes on leading whatever happens here, so giving up would leave the
	// cluster with a head that never serves.
	for backoff := (notify.Backoff{Max: retryMax}); ; {
		if _, err := o.append([]fsm.Command{lead}); err == nil {
			break
		}
		if !backoff.Pause(o.ctx, nil) {
			return
		}
	}
	o.store.config.Log.Info("elected head", "term", o.Term)
	close(o.ready)
	o.store.config.Lead(o)
}

// append commits commands as one entry.
func (o *Office) append(commands []fsm.Command) ([]fsm.Result, error) {
	began := time.Now()
	data := wire.Marshal(&fsm.Entry{Format: fsm.Format, Time: began.UnixNano(), Commands: commands})
	future, err := await(o.ctx, func() raft.ApplyFuture { return o.raft.Apply(data, 0) })
	if errors.Is(err, raft.ErrNotLeader) {
		return nil, fault.NotHead
	}
	if err == nil {
		if results, _ := future.Response().([]fsm.Result); len(results) == len(commands) {
			if committed := o.store.config.Committed; committed != nil {
				committed(time.Since(began))
			}
			return results, nil
		}
	}
	return nil, fault.Unknown
}

// await starts a Raft future and waits for it. Both steps can block for good
// around a shutdown, so they run aside.
func await[F raft.Future](ctx context.Context, start func() F) (F, error) {
	done := make(chan F, 1)
	go func() {
		future := start()
		_ = future.Error() // waits; the outcome is read again below
		done <- future
	}()
	select {
	case future := <-done:
		return future, future.Error()
	case <-ctx.Done():
		var none F
		return none, ctx.Err()
	}
}

// Confirm proves that no later term had begun when it was called, and returns
// an index that covers every write acknowledged by then.
func (o *Office) Confirm(ctx context.Context) (uint64, error) { return o.confirms.Do(ctx, struct{}{}) }

// unconfirmed returns the voters other than this one and w, and how many of
// them must vouch for the term.
func (o *Office) unconfirmed(voters []proc.MemberID, w witness) (others []proc.MemberID, missing int) {
	missing = len(voters)/2 + 1
	others = slices.DeleteFunc(voters, func(voter proc.MemberID) bool {
		vouches := voter == o.store.self || voter == w.Member && w.Term == o.Term
		if vouches {
			missing--
		}
		return vouches
	})
	return others, max(missing, 0)
}

// confirm asks the voters for their terms. Raft's VerifyLeader will not do: it
// counts non-voters, and answers to questions that were sent before the call.
func (o *Office) confirm(w witness) (uint64, error) {
	commit := o.raft.CommitIndex()
	if voters, _ := o.Members(); !o.poll(o.unconfirmed(voters, w)) || o.raft.CurrentTerm() != o.Term {
		return 0, fault.NotHead
	}
	// A follower may show an entry as soon as it is committed, so the index
	// must not be short of that.
	if err := o.raft.machine.await(o.ctx, commit); err != nil {
		return 0, fault.NotHead
	}
	if o.vouch() != nil {
		return 0, fault.NotHead
	}
	return o.store.Index(), nil
}

func (o *Office) vouch() error {
	if vouch := o.store.config.Vouch; vouch != nil {
		return vouch(o)
	}
	return nil
}

func (o *Office) poll(voters []proc.MemberID, missing int) bool {
	if missing == 0 {
		return true
	}
	answers := make(chan bool, len(voters))
	for _, voter := range voters {
		go func() {
			ctx, cancel := context.WithTimeout(o.ctx, confirmTimeout)
			defer cancel()
			p, err := methodProgress.Ask(ctx, o.store.config.Endpoint, voter, transport.None{})
			answers <- err == nil && p.Term <= o.Term
		}()
	}
	for range voters {
		if <-answers {
			if missing--; missing == 0 {
				return true
			}
		}
	}
	return false
}
