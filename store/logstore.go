package store

import (
	"context"
	"errors"
	"fmt"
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
	logFile = "raft.db"
	// hungDisk is how long one write may take. A head with a hung disk goes on
	// sending heartbeats, so only stepping aside frees the cluster.
	hungDisk   = 10 * time.Second
	deleteStep = 1024
)

// HasLog reports whether dir holds a Raft log.
func HasLog(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, logFile))
	return err == nil
}

// logStore is Raft's stable storage. A write that fails or hangs fails the store.
// Read errors pass unchanged, since Raft matches their text.
type logStore struct {
	*raftboltdb.BoltStore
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
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, logger)
	if err != nil {
		return nil, err
	}
	bolt, err := raftboltdb.New(raftboltdb.Options{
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
	d := &logStore{BoltStore: bolt, snapshots: snapshots, fail: fail, patience: hungDisk}
	if err := disk.SyncDir(dir); err != nil {
		return nil, errors.Join(err, bolt.Close())
	}
	return d, nil
}

var errBroken = errors.New("an earlier write to the log failed")

func (d *logStore) guard(write func() error) error {
	if d.broken.Load() {
		return errBroken
	}
	watchdog := time.AfterFunc(d.patience, func() { d.fail(fmt.Errorf("a write to the log has hung for %v", d.patience)) })
	defer watchdog.Stop()
	err := write()
	if err != nil {
		d.broken.Store(true)
		d.fail(fmt.Errorf("write the log: %w", err))
	}
	return err
}

func (d *logStore) StoreLog(log *raft.Log) error { return d.StoreLogs([]*raft.Log{log}) }

func (d *logStore) StoreLogs(logs []*raft.Log) error {
	return d.guard(func() error { return d.BoltStore.StoreLogs(withChecksums(logs)) })
}

func (d *logStore) GetLog(index uint64, log *raft.Log) error {
	err := readLog(d.BoltStore, index, log)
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
		err = d.guard(func() error { return d.BoltStore.DeleteRange(from, end) })
		from = end + 1
	}
	return err
}

func (d *logStore) Set(key, value []byte) error {
	return d.guard(func() error { return d.BoltStore.Set(key, value) })
}

func (d *logStore) SetUint64(key []byte, value uint64) error {
	if string(key) == "LastVoteTerm" {
		d.votedIn.Store(value)
	}
	err := d.guard(func() error { return d.BoltStore.SetUint64(key, value) })
	if string(key) == "CurrentTerm" {
		// Raft would panic. A term that is not stored does no harm, as no vote
		// or entry can be stored after it.
		return nil
	}
	return err
}
