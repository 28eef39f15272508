package store

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/wire"
)

func newCheckpoint(t *testing.T) *Checkpoint {
	c := &Checkpoint{Path: filepath.Join(t.TempDir(), "checkpoint"), Replica: newReplica()}
	t.Cleanup(func() { must(0, c.Close()) })
	return c
}

// commit applies an operation, leaving a hole in the indexes as Raft does.
func (c *Checkpoint) commit(op fsm.Op) {
	command, chunks := fsm.Encode(op, c.Replica.Index()+1)
	must(c.Replica.apply(c.Replica.Index()+2, wire.Marshal(&fsm.Entry{Format: fsm.Format, Commands: append(chunks, command)})))
}

func (c *Checkpoint) save(value string) (size int64) {
	c.commit(putOp("key", value))
	must(0, c.Update())
	return must(os.Stat(c.Path)).Size()
}

func checkpointed(path string) string {
	return local(&Replica{state: must(LoadCheckpoint(path))}, "key")
}

func TestCheckpointEndsAtItsFirstDamage(t *testing.T) {
	c := newCheckpoint(t)
	var ends []int64
	for i := range 4 {
		ends = append(ends, c.save(strconv.Itoa(i)))
	}
	whole, damaged := must(os.ReadFile(c.Path)), c.Path+".damaged"
	for intact := range 3 {
		for at := ends[intact]; at < ends[intact+1]; at++ {
			for _, data := range [][]byte{whole[:at], append(whole[:at:at], make([]byte, 100)...)} {
				must(0, os.WriteFile(damaged, data, 0o600))
				if got := checkpointed(damaged); got != strconv.Itoa(intact) {
					t.Fatalf("with %d good bytes of %d, got value %s, want %d", at, len(data), got, intact)
				}
			}
		}
	}
	must(0, os.WriteFile(damaged, whole[:ends[0]-1], 0o600))
	if _, err := LoadCheckpoint(damaged); err == nil || !strings.Contains(err.Error(), damaged) {
		t.Errorf("a torn snapshot gave %v, want an error that names the file", err)
	}
}

func TestCheckpointIsCompacted(t *testing.T) {
	c := newCheckpoint(t)
	value := strings.Repeat("x", 1<<20)
	for i := range compactAfter>>20 + 8 {
		if size := c.save(value + strconv.Itoa(i)); size > compactAfter+4<<20 {
			t.Fatalf("%d bytes after %d writes of one key", size, i)
		}
	}
	if c.save("last"); checkpointed(c.Path) != "last" {
		t.Error("a write after the compaction is missing")
	}
}

func TestCheckpointCatchesUpWithEntriesThatAreGone(t *testing.T) {
	c := newCheckpoint(t)
	c.save("old")
	ahead := &Checkpoint{Replica: &Replica{state: c.Replica.Fork()}}
	ahead.commit(putOp("key", "new"))
	c.Replica.restore(ahead.Replica.Fork())
	if must(0, c.Update()); checkpointed(c.Path) != "new" {
		t.Error("the checkpoint stayed behind a restored snapshot")
	}
}

func TestSeedKeepsTheStateAndNoMember(t *testing.T) {
	c := newCheckpoint(t)
	c.commit(&fsm.Join{Info: fsm.NodeInfo{Name: "a", Member: "a"}})
	c.commit(&fsm.Lead{Head: "a", Term: 7})
	c.save("first")
	c.save("last")
	seed := c.Path + ".seed"
	must(0, Reseed(must(LoadCheckpoint(c.Path)), seed))
	state := must(LoadCheckpoint(seed))
	if checkpointed(seed) != "last" || state.Index <= c.Replica.Index() || state.Term != 7 || len(state.Voters) > 0 || state.Node(0).State != fsm.Left {
		t.Errorf("the seed has %+v and %+v", state.Header, state.Node(0))
	}
}

func TestCheckpointFollowsItsPath(t *testing.T) {
	c := newCheckpoint(t)
	c.save("old")
	c.Path += ".moved"
	if c.save("new"); checkpointed(c.Path) != "new" {
		t.Error("the new file lacks the last write")
	}
}
