package store

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
)

const (
	// compactAfter is the least log weight between snapshots. A larger state
	// waits for as much log as its snapshot is long, so the work stays linear.
	compactAfter = 32 << 20
	entryWeight  = 2 << 10 // what an entry counts for besides its data
	stuckAfter   = 3
)

// ErrStuck means that this member's log can no longer follow the head's. The
// daemon must come back as a new member, without it.
var ErrStuck = errors.New("the head keeps sending the same snapshot, so this node's log conflicts with it for good")

// machine presents the replica to Raft. Raft calls it from one goroutine.
type machine struct {
	replica *Replica
	fail    context.CancelCauseFunc

	// reached is the last index that Raft has delivered. Raft's own
	// AppliedIndex runs ahead of that, and the state's misses configurations.
	reached  atomic.Uint64
	advanced notify.Signal

	weight       int64 // of the entries since the last snapshot was due
	entries      uint64
	snapshotSize atomic.Int64
	due          chan uint64 // asks for a snapshot that keeps so many entries

	lastRestored uint64
	restores     int // of lastRestored, in a row
}

func newMachine(replica *Replica, fail context.CancelCauseFunc) *machine {
	return &machine{replica: replica, fail: fail, due: make(chan uint64, 1)}
}

func (m *machine) Apply(log *raft.Log) any {
	results, err := m.replica.apply(log.Index, log.Data)
	if err != nil {
		m.fail(err)
		return nil
	}
	m.reach(log.Index)
	m.entries++
	if m.weight += int64(len(log.Data)) + entryWeight; m.weight >= max(compactAfter, m.snapshotSize.Load()) {
		select {
		case m.due <- m.entries:
			m.weight, m.entries = 0, 0
		default:
		}
	}
	return results
}

func (m *machine) StoreConfiguration(index uint64, _ raft.Configuration) { m.reach(index) }

func (m *machine) reach(index uint64) {
	m.restores = 0
	m.reached.Store(index)
	m.advanced.Raise()
}

func (m *machine) await(ctx context.Context, index uint64) error {
	return m.advanced.Until(ctx, func() bool { return m.reached.Load() >= index })
}

// Snapshot may capture entries past Raft's index, which came by the feed. They
// are committed, and are skipped when Raft replays them.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{m.replica.Fork(), &m.snapshotSize}, nil
}

func (m *machine) Restore(r io.ReadCloser) error {
	counted := countingWriter{Writer: io.Discard}
	state, err := fsm.Load(bufio.NewReader(io.TeeReader(r, &counted)))
	if err != nil {
		return err
	}
	m.snapshotSize.Store(counted.n)
	if state.Index != m.lastRestored {
		m.lastRestored, m.restores = state.Index, 0
	}
	// Raft keeps a conflicting log after an install, and then refuses every
	// append (hashicorp/raft#697).
	if m.restores++; m.restores > stuckAfter {
		m.fail(ErrStuck)
	}
	m.replica.restore(state)
	return nil
}

type snapshot struct {
	state *fsm.State
	size  *atomic.Int64
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	counted := countingWriter{Writer: sink}
	if err := s.state.Save(&counted); err != nil {
		return err
	}
	s.size.Store(counted.n)
	return nil
}

func (snapshot) Release() {}

type countingWriter struct {
	io.Writer
	n int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.n += int64(len(p))
	return w.Writer.Write(p)
}

// compact takes a snapshot when one is due. It keeps the entries since the one
// before, which outweigh the snapshot, so a follower that installs it still
// finds what comes next.
func (c *consensus) compact(s *Store) {
	for {
		select {
		case entries := <-c.machine.due:
			config := c.ReloadableConfig()
			config.TrailingLogs = entries
			err := c.ReloadConfig(config)
			if err == nil {
				_, err = await(c.ctx, c.Snapshot)
			}
			if err != nil && c.ctx.Err() == nil {
				s.config.Log.Warn("snapshot", "error", err)
			}
		case <-c.ctx.Done():
			return
		}
	}
}
