package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/proc"
)

const (
	// segmentSize is where a hand moves to a new file. It bounds what a new
	// copy must catch up with before results can be committed again.
	segmentSize = 32 << 20
	// spillSize is how much of a task's stream is held in memory.
	spillSize = 256 << 10
)

// SegmentFile returns the path of a segment, or of a copy of one. It holds
// tasks' outputs end to end; the state says where each is.
func (d Dir) SegmentFile(id fsm.SegmentID) string {
	return filepath.Join(string(d), fmt.Sprintf("s%d.%d", id.Hand(), uint32(id)))
}

func create(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
}

// Buffer holds one stream of a running task: in memory, or past spillSize in a
// file with no name. It keeps its first error and drops what follows.
type Buffer struct {
	Dir  Dir
	data []byte
	file *os.File
	size int64
	err  error
}

// Add appends to the stream.
func (b *Buffer) Add(data []byte) {
	if b.size += int64(len(data)); b.size <= spillSize {
		b.data = append(b.data, data...)
		return
	}
	if b.file == nil && b.err == nil {
		if b.err = os.MkdirAll(string(b.Dir), 0o700); b.err == nil {
			b.file, b.err = os.CreateTemp(string(b.Dir), "spill")
		}
		if b.err == nil {
			b.err = os.Remove(b.file.Name())
		}
	}
	if b.err == nil {
		_, b.err = b.file.Write(data)
	}
}

// reader gives what came first, which is in memory, then the rest.
func (b *Buffer) reader() io.Reader {
	if b.file == nil {
		return bytes.NewReader(b.data)
	}
	return io.MultiReader(bytes.NewReader(b.data), io.NewSectionReader(b.file, 0, b.size))
}

// Close frees the stream.
func (b *Buffer) Close() {
	if b.file != nil {
		_ = b.file.Close()
	}
}

// SegmentWriter appends finished tasks' output to a hand's segments.
type SegmentWriter struct {
	dir Dir

	mu      sync.Mutex
	id      fsm.SegmentID
	file    *os.File
	size    int64
	scratch []byte
}

// NewSegmentWriter returns a writer that makes no file until there is output.
func NewSegmentWriter(dir Dir, hand fsm.HandID) *SegmentWriter {
	return &SegmentWriter{dir: dir, id: hand.FirstSegment()}
}

// Append stores a task's output, whole or not at all.
func (w *SegmentWriter) Append(stdout, stderr *Buffer) (extent fsm.Extent, err error) {
	if err := cmp.Or(stdout.err, stderr.err); err != nil || stdout.size+stderr.size == 0 {
		return extent, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size >= segmentSize {
		w.finish()
	}
	if w.file == nil {
		if w.file, err = create(w.dir.SegmentFile(w.id)); err != nil {
			return extent, err
		}
	}
	if err := w.write(stdout, stderr); err != nil {
		_ = w.file.Truncate(w.size) // only to free the space
		if _, err := w.file.Seek(w.size, io.SeekStart); err != nil {
			w.finish()
		}
		return extent, err
	}
	extent = fsm.Extent{Segment: w.id, Offset: w.size, Stdout: stdout.size, Stderr: stderr.size}
	w.size = extent.End()
	return extent, nil
}

func (w *SegmentWriter) write(streams ...*Buffer) error {
	frames := framer{to: w.file, id: w.id, offset: w.size, pending: w.scratch}
	for _, stream := range streams {
		if err := frames.add(stream.reader(), stream.size); err != nil {
			return err
		}
	}
	w.scratch = frames.pending[:0]
	return frames.flush()
}

func (w *SegmentWriter) finish() {
	if w.file != nil {
		_ = w.file.Close() // Sync reports a failed write before any result counts on it
		w.id, w.file, w.size = w.id+1, nil, 0
	}
}

// Close closes the current segment.
func (w *SegmentWriter) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finish()
}

// Size returns the length of this node's copy of a segment.
func (d Dir) Size(id fsm.SegmentID) int64 { return Size(d.SegmentFile(id)) }

// Store adds data to a copy of a segment unless that would leave a hole, and
// returns the copy's length. If sync is set, that much is on disk.
func (d Dir) Store(id fsm.SegmentID, offset int64, data []byte, sync bool) (int64, error) {
	size := d.Size(id)
	if offset > size {
		return size, nil
	}
	file, err := create(d.SegmentFile(id))
	if err != nil {
		return 0, err
	}
	if _, err = file.WriteAt(data, offset); err == nil && sync {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil && sync {
		err = disk.SyncDir(string(d))
	}
	return max(size, offset+int64(len(data))), err
}

// Mend writes over the damaged frames of a copy with those that another has sound.
func (d Dir) Mend(id fsm.SegmentID, other Dir) error {
	for offset, end := int64(0), min(d.Size(id), other.Size(id)); offset < end; {
		sound := d.readSound(id, offset)
		if len(sound) == 0 {
			if sound = other.readSound(id, offset); len(sound) == 0 {
				offset += min(d.Skip(id, offset), other.Skip(id, offset))
			} else if _, err := d.Store(id, offset, sound, true); err != nil {
				return err
			}
		}
		offset += int64(len(sound))
	}
	return nil
}

// Skip returns how far after offset a copy's next sound frame begins, or a frame's
// size if that is less. It tries every byte, as a damaged frame's length may be wrong.
func (d Dir) Skip(id fsm.SegmentID, offset int64) int64 {
	stored, _ := Read(d.SegmentFile(id), offset, 2*fsm.FrameSize) // what cannot be read is not sound
	for n := 1; n < min(len(stored), fsm.FrameSize); n++ {
		if len(Sound(id, offset+int64(n), stored[n:min(n+fsm.FrameSize, len(stored))])) > 0 {
			return int64(n)
		}
	}
	return fsm.FrameSize
}

func (d Dir) readSound(id fsm.SegmentID, offset int64) []byte {
	stored, _ := Read(d.SegmentFile(id), offset, 16*fsm.FrameSize) // what cannot be read is not sound
	return Sound(id, offset, stored)
}

// File is one of a spool's files: a job's, or else a segment.
type File struct {
	Path    string
	Job     proc.JobID
	Segment fsm.SegmentID
}

// Files lists the spool.
func (d Dir) Files() (files []File) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		file := File{Path: filepath.Join(string(d), entry.Name())}
		var hand fsm.HandID
		var n uint32
		if _, err := fmt.Sscanf(entry.Name(), "s%d.%d", &hand, &n); err == nil {
			file.Segment = hand.FirstSegment() + fsm.SegmentID(n)
		} else if _, err := fmt.Sscanf(entry.Name(), "%d.%d", &file.Job, &n); err != nil {
			continue
		}
		files = append(files, file)
	}
	return files
}
