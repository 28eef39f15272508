// Package wire is Muster's one msgpack configuration, for the network and for
// stored data. Field names are the format, so stored types tag their fields.
// Times travel as int64: decoding a time.Time trusts a claimed length.
// A map holds structs by pointer, unless they are of numbers that are never omitted:
// the decoder reuses one struct for all the values, and what one leaves out comes from the last.
package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// MaxFrame caps every length-prefixed frame: the largest value, with room to spare.
const MaxFrame = 24 << 20

var handle = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{WriteExt: true}
	h.Canonical = true
	h.MaxDepth = 32
	h.MaxInitLen = 4 << 20 // byte strings regrow in steps of this size, which is quadratic
	return h
}()

type encoder struct {
	*codec.Encoder
	out []byte
}

var (
	encoders = sync.Pool{New: func() any { return &encoder{Encoder: codec.NewEncoderBytes(new([]byte), handle)} }}
	decoders = sync.Pool{New: func() any { return codec.NewDecoderBytes(nil, handle) }}
)

// Append appends the encoding of v to dst. It panics if v's type cannot be
// encoded, which no input can cause.
func Append(dst []byte, v any) []byte {
	e := encoders.Get().(*encoder)
	e.ResetBytes(&e.out)
	e.MustEncode(v)
	dst = append(dst, e.out...)
	encoders.Put(e)
	return dst
}

// Marshal returns the encoding of v.
func Marshal(v any) []byte { return Append(nil, v) }

// Borrowed is bytes that Unmarshal leaves where they are, instead of copying.
// They keep all that they came with in memory, and change if that does, so they
// are for messages and not for anything that the state keeps.
type Borrowed []byte

// MarshalBinary implements encoding.BinaryMarshaler.
func (b *Borrowed) MarshalBinary() ([]byte, error) { return *b, nil }

// UnmarshalBinary keeps data, which the codec takes straight from its input.
func (b *Borrowed) UnmarshalBinary(data []byte) error {
	*b = slices.Clip(data)
	return nil
}

// Unmarshal decodes data into v, in which only what is Borrowed refers to data.
func Unmarshal(data []byte, v any) error {
	_, err := Cut(data, v)
	return err
}

// Cut is Unmarshal, and returns what follows the encoding.
func Cut(data []byte, v any) (rest []byte, _ error) {
	if len(data) == 0 { // a pooled decoder given nil would read its last input again
		return nil, io.ErrUnexpectedEOF
	}
	d := decoders.Get().(*codec.Decoder)
	defer decoders.Put(d)
	d.ResetBytes(data)
	if err := d.Decode(v); err != nil {
		return nil, err
	}
	return data[d.NumBytesRead():], nil
}

// Write writes v as one frame: a big-endian 32-bit length, then the encoding.
func Write(w io.Writer, v any) error {
	frame := Append(make([]byte, 4, 256), v)
	if len(frame)-4 > MaxFrame {
		return fmt.Errorf("frame of %d bytes is over the limit of %d", len(frame)-4, MaxFrame)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := w.Write(frame)
	return err
}

// Read decodes the next frame into v. It reads no further than that frame.
func Read(r io.Reader, v any) error {
	frame, err := ReadFrame(r)
	if err != nil {
		return err
	}
	return Unmarshal(frame, v)
}

// ReadFrame returns the next frame's bytes.
func ReadFrame(r io.Reader) ([]byte, error) {
	return ReadFrameInto(r, func(size int) []byte { return make([]byte, size) })
}

// ReadFrameInto is ReadFrame, with memory from room.
func ReadFrameInto(r io.Reader, room func(size int) []byte) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > MaxFrame {
		return nil, fmt.Errorf("frame of %d bytes is over the limit of %d", size, MaxFrame)
	}
	frame := room(int(size))
	_, err := io.ReadFull(r, frame)
	return frame, err
}
