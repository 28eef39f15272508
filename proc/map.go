package proc

import (
	"slices"
	"sort"
)

// MaxRanks is the greatest size of a valid [Map].
const MaxRanks = 1 << 24

// Map says which daemon runs each rank of one job. It is immutable, so copies
// are cheap and safe for concurrent use. The zero Map has no ranks.
//
// It holds runs of ranks, each a pattern dealt over and over. A job mapped by
// slot or by node over equal nodes with consecutive vpids takes a few bytes at
// any size, and an uneven job takes space by its nodes, not its ranks.
type Map struct {
	runs []run // in rank order, with no gaps
}

// A run is consecutive ranks, dealt in rounds that all follow one pattern. No
// daemon appears twice in a pattern, so local ranks follow by arithmetic.
type run struct {
	first   uint32 // the first rank
	period  uint32 // ranks in one round
	rounds  uint32
	pattern []span // in offset order, with no gaps
}

// A span is the part of a pattern that gives one block of consecutive ranks to
// each of some consecutive daemons.
type span struct {
	offset  uint32 // of its first rank within a round
	daemon  Vpid   // the first daemon
	daemons uint32
	block   uint32 // ranks for each daemon in each round
	earlier uint32 // ranks that each of the daemons got from earlier runs
}

// Place is where one rank runs.
type Place struct {
	Daemon    Vpid
	LocalRank int // how many lower ranks of the job the daemon runs
}

// Share is the number of a job's ranks that one daemon runs.
type Share struct {
	Daemon Vpid
	Ranks  int
}

// Size returns the number of ranks.
func (m Map) Size() int {
	if len(m.runs) == 0 {
		return 0
	}
	last := &m.runs[len(m.runs)-1]
	return int(last.first + last.period*last.rounds)
}

// IsZero reports whether the map has no ranks. Codecs use it for omitempty.
func (m Map) IsZero() bool { return len(m.runs) == 0 }

// Locate returns where rank runs, or false if the job has no such rank. It is a
// binary search and does not allocate.
func (m Map) Locate(rank Rank) (Place, bool) {
	if uint32(rank) >= uint32(m.Size()) {
		return Place{}, false
	}
	r := &m.runs[sort.Search(len(m.runs), func(i int) bool { return m.runs[i].first > uint32(rank) })-1]
	inRun := uint32(rank) - r.first
	round, inRound := inRun/r.period, inRun%r.period

	s := &r.pattern[sort.Search(len(r.pattern), func(i int) bool { return r.pattern[i].offset > inRound })-1]
	inSpan := inRound - s.offset
	return Place{
		Daemon:    s.daemon + Vpid(inSpan/s.block),
		LocalRank: int(s.earlier + round*s.block + inSpan%s.block),
	}, true
}

// Ranks returns the ranks that daemon runs, in ascending order, so that a rank's
// index is its local rank. Its cost does not depend on other daemons' ranks.
func (m Map) Ranks(daemon Vpid) []Rank {
	var ranks []Rank
	for _, r := range m.runs {
		i := slices.IndexFunc(r.pattern, func(s span) bool { return s.covers(daemon) })
		if i < 0 {
			continue
		}
		s := r.pattern[i]
		first := r.first + s.offset + uint32(daemon-s.daemon)*s.block
		ranks = slices.Grow(ranks, int(r.rounds*s.block))
		for round := range r.rounds {
			for inBlock := range s.block {
				ranks = append(ranks, Rank(first+round*r.period+inBlock))
			}
		}
	}
	return ranks
}

// Shares lists the daemons that run ranks, in order of their first rank.
func (m Map) Shares() []Share {
	var shares []Share
	index := make(map[Vpid]int)
	for _, r := range m.runs {
		for _, s := range r.pattern {
			for i := range s.daemons {
				daemon := s.daemon + Vpid(i)
				at, seen := index[daemon]
				if !seen {
					at = len(shares)
					index[daemon] = at
					shares = append(shares, Share{Daemon: daemon})
				}
				shares[at].Ranks += int(r.rounds * s.block)
			}
		}
	}
	return shares
}

// Expand returns the daemon of every rank. It is the inverse of [NewMap].
func (m Map) Expand() []Vpid {
	daemonOfRank := make([]Vpid, 0, m.Size())
	for _, r := range m.runs {
		for _, s := range r.pattern {
			for i := range s.daemons {
				for range s.block {
					daemonOfRank = append(daemonOfRank, s.daemon+Vpid(i))
				}
			}
		}
		round := daemonOfRank[r.first:]
		for range r.rounds - 1 {
			daemonOfRank = append(daemonOfRank, round...)
		}
	}
	return daemonOfRank
}

func (s span) covers(daemon Vpid) bool {
	return daemon >= s.daemon && uint32(daemon-s.daemon) < s.daemons
}
