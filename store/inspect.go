package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged means that a log or its snapshot is not what was written.
var ErrDamaged = errors.New("damaged")

// checksum is stored in an entry's Extensions, since bolt checks only its root pages.
func checksum(log *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{byte(log.Type)}, log.Index), log.Term)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, log.Data))
}

// withChecksums copies the entries, which Raft shares between goroutines.
func withChecksums(logs []*raft.Log) []*raft.Log {
	summed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		summed[i] = new(*log)
		summed[i].Extensions = checksum(log)
	}
	return summed
}

// readLog passes on raft.ErrLogNotFound as it is.
func readLog(bolt *raftboltdb.BoltStore, index uint64, log *raft.Log) error {
	err := bolt.GetLog(index, log)
	if errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return err
	}
	if err != nil || log.Index != index || !bytes.Equal(log.Extensions, checksum(log)) {
		return fmt.Errorf("entry %d is %w", index, ErrDamaged)
	}
	log.Extensions = nil
	return nil
}

// inspect calls read with the log in dir, which no daemon may have open. bolt
// answers damage with a panic or a fault, which becomes ErrDamaged.
func inspect(dir string, read func(*raftboltdb.BoltStore, raft.SnapshotStore) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if damage := recover(); damage != nil {
			err = fmt.Errorf("%s is %w: %v", logFile, ErrDamaged, damage)
		}
	}()
	bolt, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, logFile), BoltOptions: &bbolt.Options{ReadOnly: true, Timeout: time.Second}})
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) {
		return fmt.Errorf("%s is %w: %w", logFile, ErrDamaged, err)
	} else if err != nil {
		return err
	}
	defer bolt.Close()
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	return read(bolt, snapshots)
}

// CheckLog reads all of the log in dir and its latest snapshot. If the error is
// ErrDamaged the member may have forgotten a vote or an entry, and must not return.
func CheckLog(dir string) error {
	return inspect(dir, func(bolt *raftboltdb.BoltStore, snapshots raft.SnapshotStore) error {
		_, _ = bolt.GetUint64([]byte("CurrentTerm")) // for its page; it need not be set
		first, firstErr := bolt.FirstIndex()
		last, lastErr := bolt.LastIndex()
		listed, listErr := snapshots.List()
		if err := errors.Join(firstErr, lastErr, listErr); err != nil {
			return err
		}
		var covered uint64
		if len(listed) > 0 {
			_, file, err := snapshots.Open(listed[0].ID)
			if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && !errors.Is(err, fs.ErrNotExist) {
				return err
			} else if err != nil {
				return fmt.Errorf("snapshot %s is %w: %w", listed[0].ID, ErrDamaged, err)
			}
			covered, _ = listed[0].Index, file.Close()
		}
		// Installing a snapshot may leave a hole before it, but nothing may be missing after.
		for index := max(first, 1); index <= last; index++ {
			if err := readLog(bolt, index, new(raft.Log)); errors.Is(err, ErrDamaged) {
				return err
			} else if err != nil && index > covered || index == first && first > covered+1 {
				return fmt.Errorf("the log is %w: it has a hole at or before entry %d", ErrDamaged, index)
			} else if err != nil {
				index = covered
			}
		}
		return nil
	})
}
