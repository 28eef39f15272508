package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/internal/disk"
)

// Raft keeps each snapshot in a directory under snapshotDir, whose name ends in unfinished until it is whole.
const (
	snapshotDir = "snapshots"
	unfinished  = ".tmp"
	stateFile   = "state.bin"
)

// guardedSnapshots holds the writing of snapshots to the same watch as that of the log.
type guardedSnapshots struct {
	raft.SnapshotStore
	dir string
	log *logStore
}

func (s guardedSnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, net raft.Transport) (raft.SnapshotSink, error) {
	sink := guardedSink{log: s.log}
	err := s.log.guard("a snapshot", func() (err error) {
		sink.SnapshotSink, err = s.SnapshotStore.Create(version, index, term, members, membersIndex, net)
		return err
	})
	if err != nil {
		return nil, err
	}
	sink.out = &disk.Trickle{Writer: sink.SnapshotSink, Path: filepath.Join(s.dir, snapshotDir, sink.ID()+unfinished, stateFile)}
	return sink, nil
}

// Open gives up on damage, or Raft would try for ever to send the snapshot to a follower.
func (s guardedSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, file, err := s.SnapshotStore.Open(id)
	if _, unreadable := errors.AsType[*fs.PathError](err); err != nil && !unreadable {
		s.log.fail(fmt.Errorf("snapshot %s is %w: %w", id, ErrDamaged, err))
	}
	return meta, file, err
}

type guardedSink struct {
	raft.SnapshotSink
	out io.Writer
	log *logStore
}

func (s guardedSink) Write(data []byte) (n int, err error) {
	err = s.log.guard("a snapshot", func() (err error) {
		n, err = s.out.Write(data)
		return err
	})
	return n, err
}

func (s guardedSink) Close() error {
	err := s.log.guard("a snapshot", s.SnapshotSink.Close)
	if err != nil {
		_ = s.Cancel() // for its descriptor
	}
	return err
}

// readSnapshot passes the latest snapshot in dir to read, once its checksum has
// been found right, and returns its index, or 0 if there is none. Raft's own
// store will not do: it writes a file to open, and skips what it cannot describe.
func readSnapshot(dir string, read func(io.Reader) error) (uint64, error) {
	entries, err := os.ReadDir(filepath.Join(dir, snapshotDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	var name string
	var latest [3]uint64
	for _, entry := range entries {
		var order [3]uint64 // the term, the index and the time
		_, err := fmt.Sscanf(entry.Name(), "%d-%d-%d", &order[0], &order[1], &order[2])
		if err == nil && !strings.HasSuffix(entry.Name(), unfinished) && slices.Compare(order[:], latest[:]) > 0 {
			name, latest = entry.Name(), order
		}
	}
	if name == "" {
		return 0, nil
	}
	file, err := openSnapshot(filepath.Join(dir, snapshotDir, name), latest[0], latest[1])
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	} else if err != nil {
		return 0, fmt.Errorf("snapshot %s is %w: %w", name, ErrDamaged, err)
	}
	defer file.Close()
	if err := read(bufio.NewReader(file)); err != nil {
		return 0, fmt.Errorf("snapshot %s: %w", name, err)
	}
	return latest[1], nil
}

func openSnapshot(path string, term, index uint64) (*os.File, error) {
	var meta struct {
		raft.SnapshotMeta
		CRC []byte
	}
	text, err := os.ReadFile(filepath.Join(path, "meta.json"))
	if err = cmp.Or(err, json.Unmarshal(text, &meta)); err != nil {
		return nil, err
	}
	if meta.ID != filepath.Base(path) || meta.Term != term || meta.Index != index {
		return nil, errors.New("its name and its description differ")
	}
	file, err := os.Open(filepath.Join(path, stateFile))
	if err != nil {
		return nil, err
	}
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
	if _, err = io.Copy(sum, io.NewSectionReader(file, 0, math.MaxInt64)); err == nil && !bytes.Equal(sum.Sum(nil), meta.CRC) {
		err = errors.New("wrong checksum")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// dropUnfinished frees the space of snapshots that were never completed.
func dropUnfinished(dir string) {
	entries, _ := os.ReadDir(filepath.Join(dir, snapshotDir))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), unfinished) {
			_ = os.RemoveAll(filepath.Join(dir, snapshotDir, entry.Name())) // else next time
		}
	}
}
