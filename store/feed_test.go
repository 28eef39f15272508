package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

func entryOf(ops ...fsm.Op) []byte {
	e := fsm.Entry{Format: fsm.Format}
	for _, op := range ops {
		command, _ := fsm.Encode(op, 0)
		e.Commands = append(e.Commands, command)
	}
	return wire.Marshal(&e)
}

func TestReplicaTakesEachEntryOnce(t *testing.T) {
	r := newReplica()
	for _, index := range []uint64{3, 3, 7, 3, 8, 7} {
		must(r.apply(index, entryOf(putOp("k", fmt.Sprint(index)))))
	}
	if got := r.Fork().Revision(); got != 3 || local(r, "k") != "8" {
		t.Errorf("got %d writes, ending in %q", got, local(r, "k"))
	}
	for after, want := range map[uint64]string{0: "[0>3 3>7 7>8] true", 3: "[3>7 7>8] true", 5: "[] false", 8: "[] true", 9: "[] true"} {
		entries, kept := r.entriesAfter(after, feedBatch)
		var links []string
		for _, e := range entries {
			links = append(links, fmt.Sprintf("%d>%d", e.Prev, e.Index))
		}
		if got := fmt.Sprint(links, kept); got != want {
			t.Errorf("after %d: got %s, want %s", after, got, want)
		}
	}
}

func TestSnapshotThatIsNoNewerIsIgnored(t *testing.T) {
	r := newReplica()
	must(r.apply(5, entryOf(putOp("k", "own"))))
	for i, want := range []string{"own", "own", "snapshot"} {
		snapshot, changed := fsm.New(), r.NextChange()
		must(snapshot.Apply(uint64(4+i), entryOf(putOp("k", "snapshot"))))
		r.restore(snapshot)
		if _, kept := r.entriesAfter(0, 1); local(r, "k") != want || kept != (want == "own") {
			t.Errorf("a snapshot at %d over a state at 5 left %q; entries kept: %v", 4+i, local(r, "k"), kept)
		}
		if woken := changed != r.NextChange(); woken != (want == "snapshot") {
			t.Errorf("a snapshot at %d: watchers woken: %v", 4+i, woken)
		}
	}
}

// Raft goes on delivering until it has been shut down.
func TestNothingIsAppliedAfterAnUnreadableEntry(t *testing.T) {
	r := newReplica()
	for i, data := range [][]byte{wire.Marshal(&fsm.Entry{Format: fsm.Format + 1}), entryOf(putOp("k", "v"))} {
		if _, err := r.apply(uint64(i+1), data); !errors.Is(err, fsm.ErrNewerFormat) {
			t.Errorf("entry %d gave %v", i+1, err)
		}
	}
	if entries, _ := r.entriesAfter(0, feedBatch); len(entries) > 0 {
		t.Errorf("the feed offers %d entries with a hole before them", len(entries))
	}
}

// grandchild returns a cluster whose last daemon takes the feed from a parent
// other than the head.
func grandchild(t *testing.T) (c *cluster, head, parent, leaf proc.MemberID) {
	c = newCluster(t, 1, 0, fanOut+1)
	head, parent, leaf = c.ids[0], c.ids[1], c.ids[fanOut+1]
	c.want("k", "", c.ids...)
	c.cut([]proc.MemberID{leaf}, c.except(parent, leaf))
	c.stop(leaf)
	c.start(leaf)
	c.put(head, "k", "relayed")
	c.arrives("k", "relayed", leaf)
	c.eventually("the leaf knows its place", func() bool {
		return slices.Equal(c.store(leaf).ancestors(), []proc.MemberID{parent, head})
	})
	c.put(head, "k", "again")
	c.arrives("k", "again", leaf)
	c.heal()
	return c, head, parent, leaf
}

func TestTreeReformsWhenAParentDies(t *testing.T) {
	c, head, parent, _ := grandchild(t)
	c.stop(parent)
	c.put(head, "k", "v")
	c.arrives("k", "v", c.except(parent)...)
}

func TestTreeReformsWhenAParentFreezes(t *testing.T) {
	c, head, parent, _ := grandchild(t)
	c.isolate(parent)
	c.put(head, "k", "v")
	c.arrives("k", "v", c.except(parent)...)
}

func TestReaderDoesNotWaitForAParentWithoutNews(t *testing.T) {
	c, head, parent, leaf := grandchild(t)
	c.cut([]proc.MemberID{parent}, c.except(parent, leaf))
	c.put(head, "k", "v")
	began := time.Now()
	if c.want("k", "v", leaf); time.Since(began) > staleFeed/2 {
		t.Errorf("the read took %v", time.Since(began))
	}
}

func TestParentWithOldNewsIsGivenUp(t *testing.T) {
	c := newCluster(t, 1, 0, 2)
	parent, child := c.store(c.ids[1]), c.store(c.ids[2])
	c.want("k", "", c.ids...)
	c.stop(c.ids[0])
	c.eventually("the child gives up", func() bool {
		for _, s := range []*Store{parent, child} {
			s.headContact.Store(int64(uptime() - 2*staleFeed))
		}
		return errors.Is(child.pull(c.ctx, parent.self), errStaleParent)
	})
}

func TestPeersAreKeptUntilTheyAreGone(t *testing.T) {
	s := &Store{Replica: newReplica(), config: Config{Dilation: 1000, Peers: func() (peers []proc.MemberID) {
		for _, i := range rand.Perm(100) {
			peers = append(peers, numbered(i))
		}
		return peers
	}}}
	first := s.informants()
	if again := s.informants(); len(first) != searchPeers || !slices.Equal(again, first) {
		t.Errorf("asked %v, then %v", first, again)
	}
	s.peers.drop(first[0])
	if next := s.informants(); len(next) != searchPeers || !slices.Equal(next[:searchPeers-1], first[1:]) {
		t.Errorf("after the first of %v had gone, asked %v", first, next)
	}
}

func TestImpatientReadersDoNotStarveTheFeed(t *testing.T) {
	c := newCluster(t, 1, 0, 1)
	head, s := c.ids[0], c.store(c.ids[1])
	c.want("k", "", s.self)
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	go func() {
		for notify.Pause(ctx, time.Millisecond, nil) {
			s.lagging.Raise()
		}
	}()
	if err := s.pull(ctx, head); err != nil { // lasts a feedBeat, as a slow transfer might
		t.Errorf("a call to the head was cut short: %v", err)
	}
}
