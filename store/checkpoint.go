package store

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/wire"
)

// A checkpoint is the state outside Raft, for resuming on other hosts: a seal, a
// snapshot, then a frame for each later entry. It is a prefix of the committed
// log.

// CheckpointDamage is the error for a checkpoint that has lost entries.
type CheckpointDamage struct {
	Path string
	// Read is the last entry that can be read, and Written the last that it held,
	// or the greatest index if that is not known.
	Read, Written uint64
}

func (d *CheckpointDamage) Error() string {
	if d.Written == math.MaxUint64 {
		return fmt.Sprintf("%s is damaged at its start", d.Path)
	}
	return fmt.Sprintf("%s is damaged: it held entries up to %d, but can be read only up to %d", d.Path, d.Written, d.Read)
}

type checkpointFrame struct {
	Index uint64 `codec:"i"`
	Prev  uint64 `codec:"p"`
	Data  []byte `codec:"d"`
	Sum   uint32 `codec:"s"`
}

func (f *checkpointFrame) sum() uint32 {
	return crc32.Update(crc32.ChecksumIEEE(binary.BigEndian.AppendUint64(nil, f.Index)), crc32.IEEETable, f.Data)
}

// Checkpoint keeps a checkpoint file up with a replica.
type Checkpoint struct {
	Path    string
	Replica *Replica

	file     *os.File
	opened   string // the Path of file
	index    uint64
	snapshot int64 // its size
	appended int64
}

// Update adds the entries applied since the last call. It starts the file
// afresh if they are no longer kept, or have come to outweigh its snapshot, or
// if Path has changed.
func (c *Checkpoint) Update() error {
	entries, kept := c.Replica.entriesAfter(c.index, feedRetention)
	if c.file == nil || c.opened != c.Path || !kept || c.appended > max(compactAfter, c.snapshot) {
		return c.rewrite()
	}
	if len(entries) == 0 {
		return nil
	}
	out := bufio.NewWriterSize(c.file, 256<<10)
	for _, e := range entries {
		frame := checkpointFrame{Index: e.Index, Prev: e.Prev, Data: e.Data}
		frame.Sum = frame.sum()
		_ = wire.Write(out, &frame) // out keeps its first error
		c.index, c.appended = e.Index, c.appended+int64(e.size())+entryWeight/8
	}
	err := cmp.Or(out.Flush(), c.file.Sync())
	if err == nil { // it reaches the disk with the next update, and may safely lag
		_, err = c.file.WriteAt(seal(fsm.Format, c.index), 0)
	}
	if err != nil {
		return errors.Join(err, c.Close())
	}
	return nil
}

func (c *Checkpoint) rewrite() error {
	_ = c.Close() // all in it has been synced
	state := c.Replica.Fork()
	file, err := startCheckpoint(c.Path, state)
	if err != nil {
		return err
	}
	c.file, c.opened, c.index, c.appended = file, c.Path, state.Index, 0
	c.snapshot, err = file.Seek(0, io.SeekCurrent)
	return err
}

// Close closes the file. An Update after it starts afresh.
func (c *Checkpoint) Close() (err error) {
	if c.file != nil {
		err, c.file = c.file.Close(), nil
	}
	return err
}

// startCheckpoint replaces path in one step, and returns the new file open at its end.
func startCheckpoint(path string, state *fsm.State) (*os.File, error) {
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(seal(fsm.Format, state.Index))
	if err = cmp.Or(err, state.Save(&disk.Trickle{Writer: file, Path: file.Name()}), file.Sync()); err == nil {
		err = cmp.Or(os.Rename(file.Name(), path), disk.SyncDir(filepath.Dir(path)))
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// LoadCheckpoint returns the state in a checkpoint file. With a
// *CheckpointDamage it also returns as much of that as is sound, if any is.
func LoadCheckpoint(path string) (*fsm.State, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	in := bufio.NewReaderSize(file, 256<<10)
	found, damage := make([]byte, sealSize), &CheckpointDamage{Path: path, Written: math.MaxUint64}
	_, _ = io.ReadFull(in, found) // a seal that cannot be read is not sound
	if index, err := unseal(found); err == nil {
		damage.Written = index
	} else if errors.Is(err, fsm.ErrNewerFormat) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	state, err := fsm.Load(in)
	if err == nil {
		err = replay(state, in)
	}
	switch {
	case errors.Is(err, fsm.ErrNewerFormat):
		return nil, fmt.Errorf("%s: %w", path, err)
	case err != nil:
		return nil, fmt.Errorf("%w (%w)", damage, err)
	case state.Index < damage.Written:
		damage.Read = state.Index
		return state, damage
	}
	return state, nil
}

// replay applies frames for as long as they are sound.
func replay(state *fsm.State, in io.Reader) error {
	for {
		var frame checkpointFrame
		if wire.Read(in, &frame) != nil || frame.Sum != frame.sum() || frame.Prev != state.Index {
			return nil //nolint:nilerr // the seal tells whether this is the end
		}
		if _, err := state.Apply(frame.Index, frame.Data); err != nil {
			return err
		}
	}
}

// Reseed writes to seed the state that a new log begins with when the cluster
// resumes from state, in a new epoch and with none of its old members.
func Reseed(state *fsm.State, seed string) error {
	command, _ := fsm.Encode(&fsm.Reincarnate{}, 0)
	if _, err := state.Apply(state.Index+1, wire.Marshal(&fsm.Entry{Format: fsm.Format, Time: state.Time, Commands: []fsm.Command{command}})); err != nil {
		return err
	}
	file, err := startCheckpoint(seed, state)
	if err != nil {
		return err
	}
	return file.Close()
}

// Found makes this member begin the cluster's log, unless it has a log already:
// an empty one, or one that continues from a seed. Only one member may ever be
// asked to in an epoch.
func (s *Store) Found(ctx context.Context, seed string) error {
	request := founding{seed, make(chan error, 1)}
	select {
	case s.founding <- request:
		return <-request.done
	case <-ctx.Done():
		return ctx.Err()
	}
}

type founding struct {
	seed string
	done chan error
}

// plant stores a seed as Raft's first snapshot, so that its indexes and terms go on from the state's.
func (c *consensus) plant(seed string, alone raft.Configuration) error {
	state, err := LoadCheckpoint(seed)
	if err != nil {
		return err
	}
	if err := c.disk.SetUint64([]byte("CurrentTerm"), state.Term); err != nil {
		return err
	}
	sink, err := c.disk.snapshots.Create(raft.SnapshotVersionMax, state.Index, state.Term, alone, state.Index, c.net)
	if err != nil {
		return err
	}
	if err := state.Save(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}
