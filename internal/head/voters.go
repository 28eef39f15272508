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
	// shrinkDelay lets nodes that go together, as at the end of an allocation, all
	// do so. Dropping one's vote while another is dying would leave a majority
	// that needs the second, where any two of three would have done.
	shrinkDelay = 500 * time.Millisecond
)

// electorate keeps the right voters.
type electorate struct {
	term
	shrinkAt time.Time // zero unless their number is about to fall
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
			switch node.State {
			case fsm.Up:
				roster.Up = append(roster.Up, node.Member)
			case fsm.Suspect:
				roster.Suspect = append(roster.Suspect, node.Member)
			default:
				leaving = leaving || node.Member == state.Head
			}
		}
	})
	change := roster.Next()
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
func (t term) promote(ctx context.Context, standby, replaces proc.MemberID) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpRound)
	defer cancel()
	if err := t.office.AwaitLog(ctx, standby); err != nil {
		return fmt.Errorf("standby %s is still catching up", standby)
	}
	if replaces != "" {
		if err := t.office.Remove(replaces); err != nil {
			return err
		}
	}
	return t.office.Promote(standby)
}
