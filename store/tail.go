package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/wire"
)

// The tail is a file of fixed size with a log's latest entries. An append to it
// takes one sync, where bolt takes two and rewrites a path of its tree. It holds
// a seal, as a checkpoint does, a salt, and a frame for each entry. When it is
// full its entries move to bolt, and a new salt disowns their frames.
const (
	tailFile   = "raft.tail"
	tailSize   = 256 << 10
	tailHeader = sealSize + 8
	// frameRoom is more than a frame needs besides its entry's data.
	frameRoom = 96
)

type tailFrame struct {
	Salt  uint64       `codec:"a"`
	Index uint64       `codec:"i"`
	Term  uint64       `codec:"t"`
	Type  raft.LogType `codec:"y"`
	Data  []byte       `codec:"d"`
	Sum   []byte       `codec:"s"`
}

// tailedBolt is a log in bolt, and its tail. Entries come and go with their checksums.
type tailedBolt struct {
	spacedBolt
	recent atomic.Pointer[[]*raft.Log] // the tail's entries, which have no gaps and follow bolt's

	writing sync.Mutex
	file    *os.File // nil in a log that is only read
	salt    uint64
	used    int
}

// makeTail writes the whole of a new log's tail, so that no append changes its size or its blocks.
func makeTail(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, tailFile), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(seal(fsm.Format, 0), make([]byte, tailSize-sealSize)...))
	return cmp.Or(err, file.Sync(), file.Close(), disk.SyncDir(dir))
}

// readTail takes in what the tail in dir adds to bolt. With ErrDamaged, that is as much as is sound.
func (t *tailedBolt) readTail(dir string) error {
	last, err := t.spacedBolt.LastIndex()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(dir, tailFile))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) < tailHeader {
		return fmt.Errorf("%s is %w: it is missing or empty", tailFile, ErrDamaged)
	} else if err != nil {
		return err
	}
	written, err := unseal(data)
	if err != nil {
		return fmt.Errorf("%s: %w", tailFile, err)
	}
	var recent []*raft.Log
	for in, salt := bytes.NewReader(data[tailHeader:]), binary.BigEndian.Uint64(data[sealSize:]); ; {
		var frame tailFrame
		err := wire.Read(in, &frame)
		log := &raft.Log{Index: frame.Index, Term: frame.Term, Type: frame.Type, Data: frame.Data, Extensions: frame.Sum}
		if err != nil || frame.Salt != salt || !bytes.Equal(frame.Sum, checksum(log)) {
			break
		}
		if log.Index > last { // else it has moved, and the new salt did not reach the disk
			recent, last = append(recent, log), log.Index
		}
	}
	if t.recent.Store(&recent); last < written {
		return fmt.Errorf("%s is %w: it held entries up to %d, but can be read only up to %d", tailFile, ErrDamaged, written, last)
	}
	return nil
}

// openTail readies the tail for appends, which do not follow what may be a torn frame.
func (t *tailedBolt) openTail(dir string) (err error) {
	if err = t.readTail(dir); err == nil {
		t.file, err = os.OpenFile(filepath.Join(dir, tailFile), os.O_WRONLY, 0)
	}
	if err != nil {
		return err
	}
	return t.moveToBolt()
}

func (t *tailedBolt) tail() []*raft.Log {
	if recent := t.recent.Load(); recent != nil {
		return *recent
	}
	return nil
}

// moveToBolt empties the tail. Until the next sync the disk may still show it as it was.
func (t *tailedBolt) moveToBolt(more ...*raft.Log) error {
	if logs := slices.Concat(t.tail(), more); len(logs) > 0 {
		if err := t.spacedBolt.StoreLogs(logs); err != nil {
			return err
		}
	}
	t.recent.Store(nil)
	if t.used == tailHeader {
		return nil
	}
	t.salt, t.used = rand.Uint64(), tailHeader
	_, err := t.file.WriteAt(binary.BigEndian.AppendUint64(seal(fsm.Format, 0), t.salt), 0)
	return err
}

func (t *tailedBolt) sync() error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(t.file.Fd())))
}

func (t *tailedBolt) StoreLog(log *raft.Log) error { return t.StoreLogs([]*raft.Log{log}) }

func (t *tailedBolt) StoreLogs(logs []*raft.Log) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	last, err := t.LastIndex()
	if err != nil {
		return err
	}
	size, follows := 0, true
	for _, log := range logs {
		size, follows, last = size+len(log.Data)+frameRoom, follows && log.Index == last+1, log.Index
	}
	if !follows || t.used+size > tailSize {
		return t.moveToBolt(logs...)
	}
	frames := bytes.NewBuffer(make([]byte, 0, size))
	for _, log := range logs {
		_ = wire.Write(frames, &tailFrame{t.salt, log.Index, log.Term, log.Type, log.Data, log.Extensions}) // it is small, and goes to memory
	}
	if _, err := t.file.WriteAt(frames.Bytes(), int64(t.used)); err != nil {
		return err
	}
	if err := t.sync(); err != nil {
		return err
	}
	t.used += frames.Len()
	t.recent.Store(new(append(t.tail(), logs...)))
	_, err = t.file.WriteAt(seal(fsm.Format, last), 0) // it may safely lag
	return err
}

// DeleteRange first makes sure that the disk has no frame from which the entries could return.
func (t *tailedBolt) DeleteRange(from, to uint64) (err error) {
	t.writing.Lock()
	if recent := t.tail(); len(recent) == 0 || to >= recent[0].Index {
		if err = t.moveToBolt(); err == nil {
			err = t.sync()
		}
	}
	if t.writing.Unlock(); err != nil {
		return err
	}
	return t.spacedBolt.DeleteRange(from, to)
}

// The reads look at the tail before bolt, as entries move the other way.

func (t *tailedBolt) FirstIndex() (uint64, error) {
	recent := t.tail()
	first, err := t.spacedBolt.FirstIndex()
	if first == 0 && len(recent) > 0 {
		first = recent[0].Index
	}
	return first, err
}

func (t *tailedBolt) LastIndex() (uint64, error) {
	if recent := t.tail(); len(recent) > 0 {
		return recent[len(recent)-1].Index, nil
	}
	return t.spacedBolt.LastIndex()
}

func (t *tailedBolt) GetLog(index uint64, log *raft.Log) error {
	if recent := t.tail(); len(recent) > 0 && index >= recent[0].Index && index-recent[0].Index < uint64(len(recent)) {
		*log = *recent[index-recent[0].Index]
		return nil
	}
	return t.spacedBolt.GetLog(index, log)
}

func (t *tailedBolt) Close() error {
	t.writing.Lock()
	defer t.writing.Unlock()
	_ = t.file.Close() // all in it that counts has been synced
	return t.spacedBolt.Close()
}
