package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/muster-hpc/muster/internal/disk"
)

const (
	logFile    = "raft.db"
	deleteStep = 1024
)

// HasLog reports whether dir holds a Raft log.
func HasLog(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, logFile))
	return err == nil
}

// logStore is Raft's stable storage. A write that fails or hangs ends the member: a
// head with a hung disk would go on sending heartbeats, and so hang the cluster.
// Read errors pass unchanged, since Raft matches their text.
type logStore struct {
	*tailedBolt
	snapshots raft.SnapshotStore
	fail      context.CancelCauseFunc
	patience  time.Duration
	broken    atomic.Bool   // a write has failed, so no later one is tried
	votedIn   atomic.Uint64 // the last term in which this process voted
}

func openLogStore(dir string, logger hclog.Logger, fail context.CancelCauseFunc) (*logStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	dropUnfinished(dir)
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, logger)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, logFile)); errors.Is(err, fs.ErrNotExist) { // the tail comes first, so that no log lacks one
		if err := makeTail(dir); err != nil {
			return nil, err
		}
	}
	bolt, err := openBolt(raftboltdb.Options{
		Path:                    filepath.Join(dir, logFile),
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			Timeout:        time.Second, // for the lock, which it would await for ever
			NoFreelistSync: true,
			FreelistType:   bbolt.FreelistMapType,
		},
	})
	if err != nil {
		return nil, err
	}
	d := &logStore{tailedBolt: &tailedBolt{spacedBolt: bolt}, fail: fail, patience: disk.Patience}
	d.snapshots = guardedSnapshots{snapshots, dir, d}
	if err := cmp.Or(d.openTail(dir), disk.SyncDir(dir)); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

var errBroken = errors.New("an earlier write to the log failed")

func (d *logStore) guard(what string, write func() error) error {
	if d.broken.Load() {
		return errBroken
	}
	giveUp := func(err error) {
		d.broken.Store(true)
		d.fail(fmt.Errorf("write %s: %w", what, err))
	}
	err := disk.Watch(d.patience, write, giveUp)
	if err != nil {
		giveUp(err)
	}
	return err
}

func (d *logStore) StoreLog(log *raft.Log) error { return d.StoreLogs([]*raft.Log{log}) }

func (d *logStore) StoreLogs(logs []*raft.Log) error {
	return d.guard("the log", func() error { return d.tailedBolt.StoreLogs(withChecksums(logs)) })
}

func (d *logStore) GetLog(index uint64, log *raft.Log) error {
	err := readLog(d.tailedBolt, index, log)
	if errors.Is(err, ErrDamaged) {
		d.fail(err)
	}
	return err
}

// DeleteRange compacts in short transactions, since each holds up appends. A
// conflicting tail goes in one, so that a crash cannot leave a hole.
func (d *logStore) DeleteRange(from, to uint64) error {
	first, err := d.FirstIndex()
	for compacting := from <= first; err == nil && from <= to; {
		end := to
		if compacting {
			end = min(to, from+deleteStep-1)
		}
		err = d.guard("the log", func() error { return d.tailedBolt.DeleteRange(from, end) })
		from = end + 1
	}
	return err
}

func (d *logStore) Set(key, value []byte) error {
	return d.guard("the log", func() error { return d.tailedBolt.Set(key, value) })
}

func (d *logStore) SetUint64(key []byte, value uint64) error {
	if string(key) == "LastVoteTerm" {
		d.votedIn.Store(value)
	}
	err := d.guard("the log", func() error { return d.tailedBolt.SetUint64(key, value) })
	if string(key) == "CurrentTerm" {
		// Raft would panic. A term that is not stored does no harm, as no vote
		// or entry can be stored after it.
		return nil
	}
	return err
}
