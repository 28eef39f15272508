package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

func TestWritersOnEveryDaemonShareEntries(t *testing.T) {
	const writers = 200
	c := newCluster(t, 3, 0, 1)
	before := c.office().store.Index()
	revisions := make([]uint64, writers)
	var writing sync.WaitGroup
	for i := range writers {
		writing.Go(func() {
			results, err := c.store(c.ids[i%len(c.ids)]).Commit(c.ctx, once(uint64(i+1), putOp(fmt.Sprint(i), "v")))
			if err != nil {
				t.Error(err)
				return
			}
			revisions[i] = results[0].Revision
		})
	}
	writing.Wait()
	c.want("0", "v", c.ids...)
	state := c.store(c.ids[3]).Fork()
	for i, revision := range revisions {
		if item, err := state.Get(fsm.Scope{}, fmt.Sprint(i)); err != nil || item.Revision != revision {
			t.Errorf("writer %d was told revision %d, but the state has %d, %v", i, revision, item.Revision, err)
		}
	}
	if entries := state.Index - before; entries > writers/2 {
		t.Errorf("%d writes took %d entries", writers, entries)
	}
}

func TestRequestTakesEffectOnceAcrossAFailover(t *testing.T) {
	c := newCluster(t, 3, 0, 1)
	create := putOp("k", "first")
	create.IfRevision = new(uint64(0))
	via := c.store(c.ids[3])
	first := must(via.Commit(c.ctx, once(1, create)))
	c.stop(c.head())
	c.put(via.self, "k", "second")
	if again := must(via.Commit(c.ctx, once(1, create))); again[0] != first[0] || first[0] != (fsm.Result{Revision: 1}) {
		t.Errorf("got %+v, then %+v", first, again)
	}
	if other := must(via.Commit(c.ctx, once(2, create))); !errors.Is(other[0].Err(), fault.Conflict) {
		t.Errorf("another client's request got %+v", other)
	}
	c.want("k", "second", via.self)
}

func TestWithoutAQuorum(t *testing.T) {
	c := newCluster(t, 3, 0, 0)
	c.put(c.ids[0], "k", "v")
	s := c.store(c.except(c.head())[0])
	c.want("k", "v", s.self)
	c.stop(c.except(s.self)...)
	if _, err := s.Propose(c.soon(), putOp("k", "lost")); !errors.Is(err, fault.NoQuorum) && !errors.Is(err, fault.Unknown) {
		t.Errorf("a write gave %v", err)
	}
	if err := s.Sync(c.soon()); !errors.Is(err, fault.NoQuorum) {
		t.Errorf("a read gave %v", err)
	}
	if got := local(s.Replica, "k"); got != "v" {
		t.Errorf("a stale read gave %q", got)
	}
}

func TestUnknownOperationStaysOutOfTheLog(t *testing.T) {
	c := newCluster(t, 1, 0, 1)
	head, other, unknown := c.ids[0], c.store(c.ids[1]), []fsm.Command{{Kind: 255}}
	_, asked := other.Commit(c.ctx, unknown)
	_, forwarded := methodCommit.Ask(c.ctx, other.config.Endpoint, head, unknown)
	if !errors.Is(asked, fault.Invalid) || !errors.Is(forwarded, fault.Invalid) {
		t.Fatalf("got %v, and when forwarded %v", asked, forwarded)
	}
	c.put(head, "k", "v")
}

// Two of the largest values outweigh both the feed's retention and compactAfter.
func TestLargestValues(t *testing.T) {
	c := newCluster(t, 1, 0, 1)
	head, behind := c.ids[0], c.ids[1]
	c.stop(behind)
	value := strings.Repeat("x", proc.MaxValueSize)
	c.put(head, "k", value)
	c.put(head, "k", value)

	disk := c.store(head).raft.Load().disk
	for index := must(disk.FirstIndex()); index <= must(disk.LastIndex()); index++ {
		var entry raft.Log
		if disk.GetLog(index, &entry) == nil && len(entry.Data) >= 512<<10 {
			t.Errorf("entry %d has %d bytes", index, len(entry.Data))
		}
	}
	c.eventually("the log's weight brings a snapshot", func() bool { return len(must(disk.snapshots.List())) > 0 })
	if _, kept := c.store(head).entriesAfter(0, 1); kept {
		t.Error("the feed keeps every entry")
	}
	c.start(behind)
	c.want("k", value, behind)
}
