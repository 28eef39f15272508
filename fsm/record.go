package fsm

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/muster-hpc/muster/proc"
)

// Ending is how an attempt at a task ended.
type Ending uint8

// The endings. The numbers are stored.
const (
	Succeeded   Ending = iota
	Errored            // a non-zero status, or a signal
	TimedOut           // its time limit
	Unstored           // its output could not be stored
	NodeDied           // its node was lost, perhaps by its doing
	Interrupted        // its node left or was drained, or the farm was stopped
	Excused            // it failed on a node that was then set aside
	Reopened           // a retry asked for it again; not an attempt
)

// SegmentID names a file of task output: the hand that wrote it, then a count.
type SegmentID uint64

// Hand returns the hand that wrote the segment.
func (id SegmentID) Hand() HandID { return HandID(id >> 32) }

// FirstSegment returns the first of the segments that a hand writes.
func (id HandID) FirstSegment() SegmentID { return SegmentID(id) << 32 }

// A stream of output is stored as frames of FrameSize bytes, of which only the last
// may be shorter. Each begins with FrameHeader bytes by which it is checked.
const (
	FrameSize   = 64 << 10
	FrameHeader = 8
)

// Framed returns how much of a segment a stream of that length takes.
func Framed(length int64) int64 {
	const data = FrameSize - FrameHeader
	return length + (length+data-1)/data*FrameHeader
}

// Extent locates a task's output: the frames of Stdout bytes at Offset, then those of Stderr bytes.
type Extent struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Segment        SegmentID
	Offset         int64
	Stdout, Stderr int64
}

// Size returns the length of both streams.
func (e Extent) Size() int64 { return e.Stdout + e.Stderr }

// End returns the offset after the last frame.
func (e Extent) End() int64 { return e.Offset + Framed(e.Stdout) + Framed(e.Stderr) }

// Effort is what a keeper knows of an attempt that has ended.
type Effort struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Ending       Ending
	Code, Signal uint8
	PID          int32
	Started      int64  // Unix nanoseconds
	Millis       uint32 // how long it ran
	PeakKiB      uint32
	Output       Extent
}

// Duration returns how long the attempt ran.
func (e *Effort) Duration() time.Duration { return time.Duration(e.Millis) * time.Millisecond }

// Status returns the exit status that stands for the attempt.
func (e *Effort) Status() int {
	switch e.Ending {
	case TimedOut:
		return StatusTimeLimit
	case Unstored, NodeDied:
		return StatusMuster
	}
	return int(e.Code)
}

// Record is one step in a task's history.
type Record struct {
	Effort Effort    `codec:"e"`
	Task   proc.Rank `codec:"t"`
	Node   proc.Vpid `codec:"n"`
	// Final marks the task's result. Only a retry can put a record after it.
	Final bool `codec:"-"`
	// Inherited marks a result that an earlier farm of the same name had already.
	Inherited bool `codec:"-"`
	// The task's totals so far, this record included.
	Attempts uint16 `codec:"-"`
	Failures uint16 `codec:"-"`
	Deaths   uint8  `codec:"-"`
	previous uint32 // the place of the task's last record, from 1
}

const (
	recordSize     = 64
	recordsInChunk = 4096
	finalBit       = 0x80
	inheritedBit   = 0x40
)

// recordLog holds a farm's records in the order in which they were made, at a
// fixed size each. It only grows, so a fork shares all but the list of chunks.
type recordLog [][]byte

func (l recordLog) len() int {
	if len(l) == 0 {
		return 0
	}
	return (len(l)-1)*recordsInChunk + len(l[len(l)-1])/recordSize
}

func (l *recordLog) add(r *Record) {
	if n := l.len(); n == 0 {
		*l = append(*l, nil)
	} else if n%recordsInChunk == 0 {
		*l = append(*l, make([]byte, 0, recordsInChunk*recordSize))
	}
	e, le := &r.Effort, binary.LittleEndian
	flags := uint8(e.Ending)
	if r.Final {
		flags |= finalBit
	}
	if r.Inherited {
		flags |= inheritedBit
	}
	b := slices.Grow((*l)[len(*l)-1], recordSize)
	for _, n := range [...]uint32{uint32(r.Task), r.previous, uint32(r.Node), uint32(e.PID), e.Millis, e.PeakKiB, uint32(e.Output.Offset)} {
		b = le.AppendUint32(b, n)
	}
	b = le.AppendUint64(le.AppendUint64(b, uint64(e.Started)), uint64(e.Output.Segment))
	// Each length has 48 bits, and shares its word with a count.
	b = le.AppendUint64(b, uint64(e.Output.Stdout)<<16|uint64(r.Attempts))
	b = le.AppendUint64(b, uint64(e.Output.Stderr)<<16|uint64(r.Failures))
	(*l)[len(*l)-1] = append(b, flags, e.Code, e.Signal, r.Deaths)
}

func (l recordLog) at(i int) Record {
	b, le := l[i/recordsInChunk][i%recordsInChunk*recordSize:][:recordSize], binary.LittleEndian
	stdout, stderr := le.Uint64(b[44:]), le.Uint64(b[52:])
	return Record{
		Task: proc.Rank(le.Uint32(b)), previous: le.Uint32(b[4:]), Node: proc.Vpid(le.Uint32(b[8:])),
		Final: b[60]&finalBit != 0, Inherited: b[60]&inheritedBit != 0,
		Attempts: uint16(stdout), Failures: uint16(stderr), Deaths: b[63],
		Effort: Effort{
			Ending: Ending(b[60] &^ (finalBit | inheritedBit)), Code: b[61], Signal: b[62],
			PID: int32(le.Uint32(b[12:])), Millis: le.Uint32(b[16:]), PeakKiB: le.Uint32(b[20:]), Started: int64(le.Uint64(b[28:])),
			Output: Extent{Segment: SegmentID(le.Uint64(b[36:])), Offset: int64(le.Uint32(b[24:])), Stdout: int64(stdout >> 16), Stderr: int64(stderr >> 16)},
		},
	}
}
