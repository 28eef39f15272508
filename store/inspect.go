package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/muster-hpc/muster/fsm"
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
func readLog(bolt *tailedBolt, index uint64, log *raft.Log) error {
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
func inspect(dir string, read func(*tailedBolt) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if damage := recover(); damage != nil {
			err = fmt.Errorf("%s is %w: %v", logFile, ErrDamaged, damage)
		}
	}()
	if info, err := os.Stat(filepath.Join(dir, logFile)); err != nil {
		return err
	} else if info.Size() == 0 { // bolt would take it for a new one
		return fmt.Errorf("%s is %w: it is empty", logFile, ErrDamaged)
	}
	readAhead(filepath.Join(dir, logFile))
	bolt, err := openBolt(raftboltdb.Options{Path: filepath.Join(dir, logFile), BoltOptions: &bbolt.Options{ReadOnly: true, Timeout: time.Second}})
	if _, system := errors.AsType[syscall.Errno](err); system || errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s: %w", logFile, err)
	} else if err != nil {
		return fmt.Errorf("%s is %w: %w", logFile, ErrDamaged, err)
	}
	defer bolt.Close()
	log := &tailedBolt{spacedBolt: bolt}
	tailErr := log.readTail(dir)
	if tailErr != nil && !errors.Is(tailErr, ErrDamaged) {
		return tailErr
	}
	return cmp.Or(read(log), tailErr)
}

// readAhead brings a file into the cache. bolt tells the kernel that it reads at
// random, so it would fetch each page by itself. It meets any error again.
func readAhead(path string) {
	if file, err := os.Open(path); err == nil {
		_, _ = bufio.NewReaderSize(file, 1<<20).Discard(math.MaxInt)
		_ = file.Close()
	}
}

// checkRoots requires both of bolt's root pages to be sound. It would fall back
// on the older one in silence, and so forget its last write.
func checkRoots(path string) error {
	// Each root follows a page header, and ends with the FNV-1a hash of its fields.
	const header, pageSizeAt, fields = 16, 8, 56
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	root := make([]byte, fields+8)
	for page := range 2 {
		offset := int64(page) * int64(binary.NativeEndian.Uint32(root[pageSizeAt:]))
		if _, err := file.ReadAt(root, offset+header); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		hash := fnv.New64a()
		if _, _ = hash.Write(root[:fields]); hash.Sum64() != binary.NativeEndian.Uint64(root[fields:]) {
			return fmt.Errorf("%s is %w in its root page %d", logFile, ErrDamaged, page)
		}
	}
	return nil
}

// CheckLog reads all of the log in dir and its latest snapshot. If the error is
// ErrDamaged the member may have forgotten a vote or an entry, and must not return.
func CheckLog(dir string) error {
	return inspect(dir, func(bolt *tailedBolt) error {
		_, _ = bolt.GetUint64([]byte("CurrentTerm")) // for its page; it need not be set
		first, firstErr := bolt.FirstIndex()
		last, lastErr := bolt.LastIndex()
		covered, snapshotErr := readSnapshot(dir, fsm.CheckSnapshot)
		if err := cmp.Or(snapshotErr, firstErr, lastErr, checkRoots(filepath.Join(dir, logFile))); err != nil {
			return err
		}
		// Installing a snapshot may leave a hole before it, but nothing may be missing after.
		for index := max(first, 1); index <= last; index++ {
			var log raft.Log
			if err := readLog(bolt, index, &log); errors.Is(err, ErrDamaged) {
				return err
			} else if err != nil && index > covered || index == first && first > covered+1 {
				return fmt.Errorf("the log is %w: it has a hole at or before entry %d", ErrDamaged, index)
			} else if err != nil {
				index = covered
			} else if err := fsm.CheckEntry(log.Data); err != nil && log.Type == raft.LogCommand {
				return fmt.Errorf("log entry %d: %w", index, err)
			}
		}
		return nil
	})
}
