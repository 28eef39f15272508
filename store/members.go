package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// Members returns Raft's latest configuration.
func (o *Office) Members() (voters, standbys []proc.MemberID) { return o.raft.members() }

// AddStandby has the log sent to a member, which gets no vote. The state must
// list it first, since that is what makes it start Raft.
func (o *Office) AddStandby(member proc.MemberID) error {
	return o.configure(func() raft.IndexFuture {
		return o.raft.AddNonvoter(raft.ServerID(member), raft.ServerAddress(member), 0, 0)
	})
}

// AwaitLog waits until a standby's own log has all that was committed.
func (o *Office) AwaitLog(ctx context.Context, member proc.MemberID) error {
	commit := o.raft.CommitIndex()
	for backoff := (notify.Backoff{Max: retryMax}); ; {
		p, err := methodProgress.Ask(ctx, o.store.config.Endpoint, member, transport.None{})
		if err == nil && p.Term == o.Term && p.LastIndex >= commit {
			return nil
		}
		if !backoff.Pause(ctx, nil) {
			return ctx.Err()
		}
	}
}

// Promote gives a standby the vote, at once; call AwaitLog first.
func (o *Office) Promote(member proc.MemberID) error {
	return o.configure(func() raft.IndexFuture {
		return o.raft.AddVoter(raft.ServerID(member), raft.ServerAddress(member), 0, 0)
	})
}

// Demote makes a voter a standby.
func (o *Office) Demote(member proc.MemberID) error {
	return o.withdrawVote(member, func() raft.IndexFuture { return o.raft.DemoteVoter(raft.ServerID(member), 0, 0) })
}

// Remove takes a member out of Raft.
func (o *Office) Remove(member proc.MemberID) error {
	return o.withdrawVote(member, func() raft.IndexFuture { return o.raft.RemoveServer(raft.ServerID(member), 0, 0) })
}

// withdrawVote makes a change only if a majority of the voters that it leaves answers
// now. Raft goes by a configuration before it is committed, so one without a
// quorum could never be undone, and the state's view of who is up may be old.
func (o *Office) withdrawVote(member proc.MemberID, change func() raft.IndexFuture) error {
	if voters, _ := o.Members(); slices.Contains(voters, member) {
		left := slices.DeleteFunc(voters, func(voter proc.MemberID) bool { return voter == member })
		if !o.poll(o.unconfirmed(left, witness{})) {
			return fmt.Errorf("voter %s stays, as too few of the others answer", member)
		}
	}
	return o.configure(change)
}

func (o *Office) configure(change func() raft.IndexFuture) error {
	_, err := await(o.ctx, change)
	return err
}

// HandOver makes a standby the only voter in place of this one, which is about
// to go. The state must show it leaving, or the head's own duties would undo this.
func (o *Office) HandOver(ctx context.Context) error {
	voters, standbys := o.Members()
	if len(voters) > 1 || len(standbys) == 0 {
		return nil
	}
	if err := o.AwaitLog(ctx, standbys[0]); err != nil {
		return err
	}
	if err := o.Promote(standbys[0]); err != nil {
		return err
	}
	return o.Remove(o.store.self)
}

// Abdicate has another voter take over as head. It fails if none can.
func (o *Office) Abdicate() error {
	_, err := await(o.ctx, o.raft.LeadershipTransfer)
	return err
}
