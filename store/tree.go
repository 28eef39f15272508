package store

import (
	"hash/crc32"
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// fanOut is how many daemons take the feed from one.
const fanOut = 8

// tree lays the feed out as a heap: the head, the other voters, then the nodes
// that are up. A node keeps the place of its vpid unless it is swapped with a
// voter or taken from the end to fill a gap, so a change moves only a few.
func tree(state *fsm.State, head proc.MemberID) []proc.MemberID {
	var order []proc.MemberID
	for node := range state.Nodes() {
		if order = append(order, make([]proc.MemberID, int(node.Vpid)+1-len(order))...); node.State == fsm.Up {
			order[node.Vpid] = node.Member
		}
	}
	others := slices.DeleteFunc(slices.Clone(state.Voters), func(voter proc.MemberID) bool { return voter == head })
	for place, member := range append([]proc.MemberID{head}, others...) {
		at := slices.Index(order, member)
		if at < 0 {
			at, order = len(order), append(order, member)
		}
		order[place], order[at] = order[at], order[place]
	}
	for place := 0; place < len(order); place++ {
		for place < len(order) && order[place] == "" {
			last := len(order) - 1
			order[place], order = order[last], order[:last]
		}
	}
	return order
}

// ancestors returns a member's path to the head, nearest first. One that has no
// place hangs from a daemon that its name picks, as many may join at once.
func ancestors(state *fsm.State, head, self proc.MemberID) (path []proc.MemberID) {
	order := tree(state, head)
	place := slices.Index(order, self)
	if place < 0 {
		if place = len(order); place > fanOut {
			place += int(crc32.ChecksumIEEE([]byte(self)) % uint32((fanOut-1)*len(order)))
		}
	}
	for place > 0 {
		place = (place - 1) / fanOut
		path = append(path, order[place])
	}
	return path
}

// lineage is a daemon's ancestors, with all that they depend on.
type lineage struct {
	head       proc.MemberID
	voters     []proc.MemberID
	reshuffled uint64 // moves whenever a node comes or goes
	path       []proc.MemberID
}

func (s *Store) ancestors() (path []proc.MemberID) {
	if head, _ := s.heads.current(); head.Member != "" {
		s.View(func(state *fsm.State) {
			l := s.lineage.Load()
			if l == nil || l.head != head.Member || l.reshuffled != state.Reshuffled || !slices.Equal(l.voters, state.Voters) {
				l = &lineage{head.Member, state.Voters, state.Reshuffled, ancestors(state, head.Member, s.self)}
				s.lineage.Store(l)
			}
			path = l.path
		})
	}
	return path
}
