package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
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

func TestCheckpointTellsDamageFromATornWrite(t *testing.T) {
	c := newCheckpoint(t)
	var versions [][]byte
	for i := range 4 {
		c.save(strconv.Itoa(i))
		versions = append(versions, must(os.ReadFile(c.Path)))
	}
	whole, path := versions[3], c.Path+".copy"
	load := func(parts ...[]byte) (value string, damaged bool) {
		must(0, os.WriteFile(path, slices.Concat(parts...), 0o600))
		state, err := LoadCheckpoint(path)
		if _, damaged = errors.AsType[*CheckpointDamage](err); err != nil && (!damaged || !strings.Contains(err.Error(), path)) {
			t.Fatalf("got %v, want damage that names the file", err)
		}
		if state == nil {
			return "none", damaged
		}
		return local(&Replica{state: state}, "key"), damaged
	}
	for at := range whole {
		intact := slices.IndexFunc(versions, func(v []byte) bool { return len(v) > at }) - 1
		want := strconv.Itoa(intact)
		if intact < 0 {
			want = "none"
		}
		if got, damaged := load(whole[:at]); got != want || !damaged {
			t.Fatalf("cut at byte %d: got value %s and damage %v, want %s and damage", at, got, damaged, want)
		}
		if got, damaged := load(whole[:at], []byte{^whole[at]}, whole[at+1:]); !damaged || intact >= 0 && got < want {
			t.Fatalf("changed at byte %d: got value %s and damage %v, want at least %s and damage", at, got, damaged, want)
		}
		if intact >= 0 { // as a crash would leave it, with the seal of the update before
			if got, damaged := load(versions[intact], whole[len(versions[intact]):at], make([]byte, 100)); got != want || damaged {
				t.Fatalf("torn at byte %d: got value %s and damage %v, want %s and none", at, got, damaged, want)
			}
		}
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
