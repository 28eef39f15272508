package store

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// overlappedLog lets a head sync an entry while its followers do, where Raft
// would sync first and send afterwards. Raft then counts the head's copy too
// early, so a follower's acknowledgement is held back until that is synced; and
// where there are other voters, nothing commits without one of theirs.
type overlappedLog struct {
	raft.LogStore
	needsOthers func() bool // this member leads, and is not the only voter
	latest      atomic.Pointer[pendingWrite]
}

// pendingWrite is the only write in progress, as every other waits for it.
type pendingWrite struct {
	first uint64
	done  chan struct{}
	err   error
}

// synced waits until the entries stored so far, up to an index, are on disk.
func (l *overlappedLog) synced(ctx context.Context, index uint64) error {
	write := l.latest.Load()
	if write == nil || write.first > index {
		return nil
	}
	select {
	case <-write.done:
		return write.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *overlappedLog) settle() error { return l.synced(context.Background(), ^uint64(0)) }

func (l *overlappedLog) StoreLog(log *raft.Log) error { return l.StoreLogs([]*raft.Log{log}) }

func (l *overlappedLog) StoreLogs(logs []*raft.Log) error {
	if err := l.settle(); err != nil {
		return err
	}
	// A configuration may make this member the only voter.
	if !l.needsOthers() || slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type != raft.LogCommand }) {
		return l.LogStore.StoreLogs(logs)
	}
	write := &pendingWrite{first: logs[0].Index, done: make(chan struct{})}
	l.latest.Store(write)
	go func() {
		defer close(write.done)
		write.err = l.LogStore.StoreLogs(logs)
	}()
	return nil
}

// The reads need not fail with a write: they find the log without its entries.

func (l *overlappedLog) GetLog(index uint64, log *raft.Log) error {
	_ = l.synced(context.Background(), index)
	return l.LogStore.GetLog(index, log)
}

func (l *overlappedLog) LastIndex() (uint64, error) {
	_ = l.settle()
	return l.LogStore.LastIndex()
}

func (l *overlappedLog) DeleteRange(from, to uint64) error {
	if err := l.synced(context.Background(), to); err != nil {
		return err
	}
	return l.LogStore.DeleteRange(from, to)
}
