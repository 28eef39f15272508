package proc

import "slices"

// NewMap returns the map in which rank i runs on daemonOfRank[i]. It takes
// linear time and does not keep the slice.
func NewMap(daemonOfRank []Vpid) Map {
	var m Map
	dealt := make(tally)
	for rest := daemonOfRank; len(rest) > 0; {
		r := leadingRun(rest, len(m.runs), dealt)
		r.first = uint32(len(daemonOfRank) - len(rest))
		m.runs = append(m.runs, r)
		rest = rest[r.period*r.rounds:]
	}
	return m
}

// A tally follows each daemon through a map's runs, taken in order.
type tally map[Vpid]dealtRanks

type dealtRanks struct {
	count   uint32
	lastRun int // the index of the run that last dealt to the daemon, if count > 0
}

func (d dealtRanks) inRun(index int) bool { return d.count > 0 && d.lastRun == index }

// leadingRun returns the run that daemonOfRank starts with, and adds it to
// dealt. Its pattern ends where a daemon comes round again.
func leadingRun(daemonOfRank []Vpid, index int, dealt tally) run {
	r := run{rounds: 1}
	rest := daemonOfRank
	for len(rest) > 0 {
		daemon := rest[0]
		before := dealt[daemon]
		if before.inRun(index) {
			break
		}
		block := leadingBlock(rest)
		r.extend(daemon, block, before.count)
		dealt[daemon] = dealtRanks{count: before.count + block, lastRun: index}
		rest = rest[block:]
	}

	round := daemonOfRank[:r.period]
	for len(rest) >= len(round) && slices.Equal(rest[:len(round)], round) {
		r.rounds++
		rest = rest[len(round):]
	}
	if r.rounds > 1 {
		for _, s := range r.pattern {
			for i := range s.daemons {
				dealt[s.daemon+Vpid(i)] = dealtRanks{count: s.earlier + r.rounds*s.block, lastRun: index}
			}
		}
	}
	return r
}

// leadingBlock counts the leading ranks that share a daemon.
func leadingBlock(daemonOfRank []Vpid) uint32 {
	length := 1
	for length < len(daemonOfRank) && daemonOfRank[length] == daemonOfRank[0] {
		length++
	}
	return uint32(length)
}

// extend adds one daemon's block to the pattern, within the last span if it can.
func (r *run) extend(daemon Vpid, block, earlier uint32) {
	offset := r.period
	r.period += block
	if len(r.pattern) > 0 {
		last := &r.pattern[len(r.pattern)-1]
		follows := uint64(last.daemon)+uint64(last.daemons) == uint64(daemon)
		if follows && last.block == block && last.earlier == earlier {
			last.daemons++
			return
		}
	}
	r.pattern = append(r.pattern, span{offset: offset, daemon: daemon, daemons: 1, block: block, earlier: earlier})
}
