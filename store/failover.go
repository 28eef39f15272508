package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	// campaignStagger separates the voters' bids. The first may have the shorter
	// log and lose, but two at once would split the vote.
	campaignStagger = 25 * time.Millisecond
	// slowBid is how long a voter on a busy machine is given to show that it is bidding.
	slowBid = 150 * time.Millisecond
)

// watchHead starts an election as soon as the head's process is provably gone,
// at most once a term. Freezes and power cuts are left to Raft's timers.
func (s *Store) watchHead(c *consensus, head Head) {
	latest, changed := s.heads.current()
	if latest != head {
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go notify.CancelOn(ctx, changed, cancel)
	if !s.awaitDeath(ctx, head.Member) {
		return
	}
	voters, _ := c.members()
	voters = slices.DeleteFunc(voters, func(v proc.MemberID) bool { return v == head.Member })
	turn := slices.Index(voters, s.self)
	if turn < 0 {
		return
	}
	awaitTurn(ctx, voters[:turn], head.Term, c.progress, func(ctx context.Context, voter proc.MemberID) (progress, error) {
		return methodProgress.Ask(ctx, s.config.Endpoint, voter, transport.None{})
	})
	// TimeoutNow checks nothing, and would depose a successor that is under way.
	if ctx.Err() == nil && c.State() == raft.Follower && c.disk.votedIn.Load() <= head.Term {
		s.config.Log.Info("the head's process is gone; standing for election", "term", head.Term)
		c.campaign(s.self)
	}
}

// awaitTurn waits out the stagger, and then for earlier voters that are alive and only
// slow. One with as long a log can have this voter's vote. One with less must only bid
// first, so that this voter's bid is for the term after.
func awaitTurn(ctx context.Context, earlier []proc.MemberID, term uint64, own func() progress, ask func(context.Context, proc.MemberID) (progress, error)) {
	notify.Pause(ctx, time.Duration(len(earlier))*campaignStagger, nil)
	ctx, cancel := context.WithTimeout(ctx, slowBid)
	defer cancel()
	alive, fit := false, false
	for _, voter := range earlier {
		if p, err := ask(ctx, voter); err == nil {
			alive, fit = true, fit || p.LastIndex >= own().LastIndex
		}
	}
	for alive && (fit || own().Term == term) {
		alive = notify.Pause(ctx, time.Millisecond, nil)
	}
}

// awaitDeath returns true when a process that answered for member no longer
// does, and false if ctx ends first.
func (s *Store) awaitDeath(ctx context.Context, member proc.MemberID) bool {
	var boot uint64
	for backoff := (notify.Backoff{Max: retryMax}); ctx.Err() == nil; {
		conn, err := s.config.Endpoint.Peer(ctx, member)
		if boot != 0 && (errors.Is(err, transport.ErrGone) || err == nil && conn.Welcome.Boot != boot) {
			return true
		}
		if err != nil {
			backoff.Pause(ctx, nil)
			continue
		}
		boot = conn.Welcome.Boot
		backoff.Reset()
		select {
		case <-conn.Done():
		case <-ctx.Done():
		}
	}
	return false
}

// campaign stands for election now. TimeoutNow skips the pre-vote and the
// other voters' loyalty to a leader, but not the rules that keep the log safe.
func (c *consensus) campaign(self proc.MemberID) {
	request := raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	// If this fails, the timers call the election.
	_ = c.net.TimeoutNow(raft.ServerID(self), raft.ServerAddress(self), &request, &raft.TimeoutNowResponse{})
}
