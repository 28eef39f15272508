package fsm

import (
	"encoding/binary"
	"math/bits"

	"github.com/muster-hpc/muster/proc"
)

// digestIndex finds a farm's tasks by digest. A map of millions misses the cache at
// every step; this is filled in a loop whose misses overlap, and mostly read in order.
type digestIndex struct {
	digests [][16]byte  // by task
	slots   []proc.Rank // the first task of each digest, from 1; open addressing, at most half full
	found   int         // the task that find last returned
}

// indexDigests also sets each task's class to the first task with its digest.
func indexDigests(digests [][16]byte, class []proc.Rank) *digestIndex {
	x := &digestIndex{digests: digests, slots: make([]proc.Rank, 2<<bits.Len(uint(len(digests))))}
	for task := range digests {
		slot := x.slot(&digests[task])
		if *slot == 0 {
			*slot = proc.Rank(task + 1)
		}
		class[task] = *slot - 1
	}
	return x
}

// slot returns the one that has a digest, or else the empty one that would.
func (x *digestIndex) slot(digest *[16]byte) *proc.Rank {
	for i := binary.LittleEndian.Uint32(digest[:]); ; i++ {
		if slot := &x.slots[int(i)&(len(x.slots)-1)]; *slot == 0 || x.digests[*slot-1] == *digest {
			return slot
		}
	}
}

// find returns some task with a digest. An edited input keeps most of its order, so it tries the next first.
func (x *digestIndex) find(digest [16]byte) (task int, ok bool) {
	if task = x.found + 1; task >= len(x.digests) || x.digests[task] != digest {
		if task = int(*x.slot(&digest)) - 1; task < 0 {
			return 0, false
		}
	}
	x.found = task
	return task, true
}
