// Package spool stores what jobs print. Output never enters the log: each node
// appends it to files, and readers resume by offset.
package spool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// Stream is one of a process's two outputs.
type Stream uint8

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

// A file is a series of records: the rank (4 bytes), the stream (1), the
// length (3), and that many bytes as they were read from the rank's pipe.
const (
	HeaderSize = 8
	MaxRecord  = 1<<24 - 1
)

// Dir is a node's spool directory.
type Dir string

// RunFile returns the path of the output of one attempt at a job.
func (d Dir) RunFile(run fsm.RunID) string {
	return filepath.Join(string(d), fmt.Sprintf("%d.%d", run.Job, run.Attempt))
}

// Writer appends records to a file, which it creates with the first.
type Writer struct {
	path string

	mu   sync.Mutex
	file *os.File
	size int64
}

// NewWriter returns a Writer for a new file.
func NewWriter(path string) *Writer { return &Writer{path: path} }

// Append stores record[HeaderSize:], using the bytes before that for the header.
// After an error the record is not part of the file.
func (w *Writer) Append(rank proc.Rank, stream Stream, record []byte) error {
	binary.BigEndian.PutUint32(record, uint32(rank))
	binary.BigEndian.PutUint32(record[4:], uint32(stream)<<24|uint32(len(record)-HeaderSize))
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		file, err := create(w.path)
		if err != nil {
			return err
		}
		w.file = file
	}
	if _, err := w.file.WriteAt(record, w.size); err != nil {
		_ = w.file.Truncate(w.size)
		return err
	}
	w.size += int64(len(record))
	return nil
}

// Size returns the length of the whole records written.
func (w *Writer) Size() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size
}

// Close closes the file.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}

// Size returns the length of a file, or 0 if it is missing.
func Size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// Read returns up to limit bytes of a file from offset on. A missing file is empty.
func Read(path string, offset, limit int64) ([]byte, error) {
	return ReadInto(path, offset, limit, func(size int) []byte { return make([]byte, size) })
}

// ReadInto is Read, with memory from room.
func ReadInto(path string, offset, limit int64, room func(size int) []byte) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := room(int(max(min(limit, info.Size()-offset), 0)))
	n, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// Decoder splits a file's bytes, which may come cut anywhere, into output.
type Decoder struct {
	header [HeaderSize]byte
	have   int // of the header
	left   int // of the record's data
}

// Decode passes each piece of output in data to emit.
func (d *Decoder) Decode(data []byte, emit func(proc.Rank, Stream, []byte) error) error {
	for len(data) > 0 {
		if d.left == 0 {
			n := copy(d.header[d.have:], data)
			if data, d.have = data[n:], d.have+n; d.have == HeaderSize {
				d.have, d.left = 0, int(binary.BigEndian.Uint32(d.header[4:])&MaxRecord)
			}
			continue
		}
		n := min(d.left, len(data))
		if err := emit(proc.Rank(binary.BigEndian.Uint32(d.header[:])), Stream(d.header[4]&1), data[:n]); err != nil {
			return err
		}
		data, d.left = data[n:], d.left-n
	}
	return nil
}
