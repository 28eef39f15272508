package head

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
)

const (
	// catchUpRound is how long a standby is awaited before the plan is made afresh.
	catchUpRound = 2 * time.Second
	// catchUpTime is how long the first standby has before another spare is tried.
	// Each has twice as long as the last, in case the state is just that large.
	catchUpTime = 4 * time.Second
	// shrinkDelay lets nodes that go together, as at the end of an allocation, all
	// do so. Dropping one's vote while another is dying would leave a majority
	// that needs the second, where any two of three would have done.
	shrinkDelay = 500 * time.Millisecond
)

// electorate keeps the right voters.
type electorate struct {
	term
	shrinkAt time.Time // zero unless their number is about to fall
	laggards laggards
}

// laggards are the standbys that have been passed over for not catching up.
type laggards struct {
	members []proc.MemberID
	awaited proc.MemberID
	since   time.Time
	passed  int
}

// await notes that a standby has still not caught up, and reports whether it is now passed over.
func (l *laggards) await(standby proc.MemberID, now time.Time) bool {
	if standby != l.awaited {
		l.awaited, l.since = standby, now
	}
	if now.Sub(l.since) < catchUpTime<<min(l.passed, 8) {
		return false
	}
	l.members, l.awaited, l.passed = append(l.members, standby), "", l.passed+1
	return true
}

// setAside has the laggards count as suspect, for as long as there is anyone else to try.
func (l *laggards) setAside(roster *membership.Roster) {
	votes := func(m proc.MemberID) bool { return slices.Contains(roster.Voters, m) }
	lags := func(m proc.MemberID) bool { return slices.Contains(l.members, m) && !votes(m) }
	if !slices.ContainsFunc(roster.Up, func(m proc.MemberID) bool { return !lags(m) && !votes(m) }) {
		l.members = nil
	}
	for _, member := range roster.Up {
		if lags(member) {
			roster.Suspect = append(roster.Suspect, member)
		}
	}
	roster.Up = slices.DeleteFunc(roster.Up, lags)
}

// keepVoters takes one step towards them.
func (t *electorate) keepVoters(ctx context.Context) (time.Duration, error) {
	var roster membership.Roster
	roster.Voters, roster.Standbys = t.office.Members()
	var header fsm.Header
	leaving := false
	t.store.View(func(state *fsm.State) {
		header, roster.Head = state.Header, state.Head
		for node := range state.Nodes() {
			switch {
			case node.State == fsm.Up && node.Trouble == "":
				roster.Up = append(roster.Up, node.Member)
			case node.State.Present():
				roster.Suspect = append(roster.Suspect, node.Member)
			default:
				leaving = leaving || node.Member == state.Head
			}
		}
	})
	t.laggards.setAside(&roster)
	change := roster.Next()
	if change.Action != membership.Promote {
		t.laggards.awaited = ""
	}
	// A head on its way out would shrink the voters around itself, and take the quorum along.
	if header.Stopping || leaving {
		change = membership.Change{}
	}
	record := fsm.SetVoters{Voters: roster.Voters, Standbys: roster.Standbys, Term: t.office.Term}
	if change.Action == membership.Enlist {
		record.Standbys = append(record.Standbys, change.Member)
	}
	if !slices.Equal(record.Voters, header.Voters) || !slices.Equal(record.Standbys, header.Standbys) {
		if _, err := t.store.Propose(ctx, &record); err != nil {
			return 0, err
		}
	}
	if len(roster.Voters) < 3 || change.Action != membership.Demote && (change.Action != membership.Remove || !slices.Contains(roster.Voters, change.Member)) {
		t.shrinkAt = time.Time{}
	} else if t.shrinkAt = cmp.Or(t.shrinkAt, time.Now().Add(shrinkDelay)); time.Until(t.shrinkAt) > 0 {
		return time.Until(t.shrinkAt), nil
	}
	switch change.Action {
	case membership.Enlist:
		return 0, t.office.AddStandby(change.Member)
	case membership.Promote:
		return 0, t.promote(ctx, change.Member, change.Replaces)
	case membership.Demote:
		return 0, t.office.Demote(change.Member)
	case membership.Remove:
		return 0, t.office.Remove(change.Member)
	}
	return idle, nil
}

// promote removes the dead voter first. With both in, the quorum would be
// larger while the living were no more.
func (t *electorate) promote(ctx context.Context, standby, replaces proc.MemberID) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpRound)
	defer cancel()
	asked := time.Now()
	if err := t.office.AwaitLog(ctx, standby); err != nil {
		if t.laggards.await(standby, asked) {
			return fmt.Errorf("standby %s has not caught up; trying another spare, if there is one", standby)
		}
		return fmt.Errorf("standby %s is still catching up", standby)
	}
	if replaces != "" {
		if err := t.office.Remove(replaces); err != nil {
			return err
		}
	}
	return t.office.Promote(standby)
}
