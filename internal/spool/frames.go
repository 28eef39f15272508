package spool

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"iter"

	"github.com/muster-hpc/muster/fsm"
)

// A segment is a series of frames, laid out as fsm.Extent says. A frame's header
// is the length of its data (4 bytes) and a checksum (4). The keeper that
// captured the output works that out, and every copy has the same bytes.

// writeSize is how much gathers before a write.
const writeSize = 4 * fsm.FrameSize

// checksum also covers where the data belongs, so that a frame in the wrong place fails.
func checksum(id fsm.SegmentID, offset int64, data []byte) uint32 {
	const scramble = 0x9e3779b97f4a7c15
	place := uint32(uint64(id)*scramble>>32) + uint32(offset)
	return crc32.Update(place, crc32.IEEETable, data)
}

// framer writes streams to a segment as frames.
type framer struct {
	to      io.Writer
	id      fsm.SegmentID
	offset  int64 // of pending
	pending []byte
}

func (f *framer) add(stream io.Reader, size int64) error {
	for size > 0 {
		start, n := len(f.pending), int(min(size, fsm.FrameSize-fsm.FrameHeader))
		f.pending = append(f.pending, make([]byte, fsm.FrameHeader+n)...)
		header, data := f.pending[start:], f.pending[start+fsm.FrameHeader:]
		if _, err := io.ReadFull(stream, data); err != nil {
			return err
		}
		binary.BigEndian.PutUint32(header, uint32(n))
		binary.BigEndian.PutUint32(header[4:], checksum(f.id, f.offset+int64(start), data))
		if size -= int64(n); len(f.pending) >= writeSize {
			if err := f.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *framer) flush() error {
	_, err := f.to.Write(f.pending)
	f.offset, f.pending = f.offset+int64(len(f.pending)), f.pending[:0]
	return err
}

// Unframe yields the data of each frame in stored, up to one that is not whole. It checks no sums.
func Unframe(stored []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := stored; len(rest) > fsm.FrameHeader; {
			end := fsm.FrameHeader + int64(binary.BigEndian.Uint32(rest))
			if end == fsm.FrameHeader || end > int64(len(rest)) || !yield(rest[fsm.FrameHeader:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// Sound returns the whole, undamaged frames with which stored begins. It was read from offset in a segment.
func Sound(id fsm.SegmentID, offset int64, stored []byte) []byte {
	n := 0
	for data := range Unframe(stored) {
		if binary.BigEndian.Uint32(stored[n+4:]) != checksum(id, offset+int64(n), data) {
			break
		}
		n += fsm.FrameHeader + len(data)
	}
	return stored[:n]
}
