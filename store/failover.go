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

// campaignStagger separates the voters' bids. The first may have the shorter
// log and lose, but two at once would split the vote.
const campaignStagger = 25 * time.Millisecond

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
	turn := slices.Index(slices.DeleteFunc(voters, func(v proc.MemberID) bool { return v == head.Member }), s.self)
	if turn < 0 || !notify.Pause(ctx, time.Duration(turn)*campaignStagger, nil) {
		return
	}
	// TimeoutNow checks nothing, and would depose a successor that is under way.
	if c.State() == raft.Follower && c.disk.votedIn.Load() <= head.Term {
		s.config.Log.Info("the head's process is gone; standing for election", "term", head.Term)
		c.campaign(s.self)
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
