package membership

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/proc"
)

// Quota returns how many voters and standbys a cluster of n nodes should have.
// Two voters would survive no loss and double the risk of one, so the second
// node of two keeps the log without a vote.
func Quota(n int) (voters, standbys int) {
	switch {
	case n >= 16:
		return 5, 0
	case n >= 3:
		return 3, 0
	}
	return 1, max(n-1, 0)
}

// Roster is Raft's configuration and the nodes that it could be made of.
type Roster struct {
	Head             proc.MemberID
	Voters, Standbys []proc.MemberID
	// Up and Suspect list the nodes in those states; Up in order of preference.
	Up, Suspect []proc.MemberID
}

// Action is a change to one member's place in Raft.
type Action uint8

// The changes.
const (
	Nothing Action = iota
	Enlist         // add as a standby
	Promote        // once its log has caught up: remove Replaces, if set, then give it the vote
	Demote
	Remove
)

// Change is one step towards the right voters.
type Change struct {
	Action   Action
	Member   proc.MemberID
	Replaces proc.MemberID
}

// Next returns the next step. A suspect voter is replaced as soon as a spare
// node can take over, but the number of voters falls only when nodes are lost.
func (r Roster) Next() Change {
	wantVoters, wantStandbys := Quota(len(r.Up) + len(r.Suspect))
	up := func(m proc.MemberID) bool { return m == r.Head || slices.Contains(r.Up, m) }
	gone := func(m proc.MemberID) bool { return !up(m) && !slices.Contains(r.Suspect, m) }
	ailing := slices.DeleteFunc(slices.Clone(r.Voters), up)
	healthy := len(r.Voters) - len(ailing)
	spare := first(r.Up, func(m proc.MemberID) bool { return !slices.Contains(r.Voters, m) && !slices.Contains(r.Standbys, m) })

	if standby := first(r.Standbys, gone); standby != "" {
		return Change{Action: Remove, Member: standby}
	}
	if healthy < wantVoters {
		if standby := first(r.Standbys, up); standby != "" {
			change := Change{Action: Promote, Member: standby}
			if len(r.Voters) >= wantVoters {
				change.Replaces = cmp.Or(first(ailing, gone), ailing[0])
			}
			return change
		}
		if spare != "" {
			return Change{Action: Enlist, Member: spare}
		}
	}
	switch dead := first(ailing, gone); {
	case dead != "":
		return Change{Action: Remove, Member: dead}
	case len(r.Voters) > wantVoters && len(ailing) > 0:
		return Change{Action: Demote, Member: ailing[0]}
	case len(r.Voters) > wantVoters:
		return Change{Action: Demote, Member: first(r.Voters, func(m proc.MemberID) bool { return m != r.Head })}
	case len(r.Standbys) > wantStandbys && healthy >= wantVoters:
		return Change{Action: Remove, Member: r.Standbys[0]}
	case len(r.Standbys) < wantStandbys && spare != "":
		return Change{Action: Enlist, Member: spare}
	}
	return Change{}
}

func first(members []proc.MemberID, match func(proc.MemberID) bool) proc.MemberID {
	if i := slices.IndexFunc(members, match); i >= 0 {
		return members[i]
	}
	return ""
}
