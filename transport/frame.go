package transport

import (
	"bufio"
	"encoding/binary"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
)

// A frame is its length (4 bytes, not counting itself), its kind (1), the
// call's number (8) and a body. A request's body starts with the method's
// name, after one byte of length.
type frameKind byte

const (
	requestFrame frameKind = iota
	replyFrame
	errorFrame
	cancelFrame
	pingFrame
	pongFrame
	lentFrame // a reply whose cargo is in a loan, and so may be at the caller's end too

	lengthSize = 4
	headerSize = 9
)

func newFrame(kind frameKind, call uint64) []byte {
	frame := append(make([]byte, lengthSize, 128), byte(kind))
	return binary.BigEndian.AppendUint64(frame, call)
}

// message is frames to be written, of which the last may end in cargo.
type message struct {
	frames []byte
	cargo  []byte // longer than coalesceSize, so nothing is ever appended to it
	loan   *loan  // that holds the cargo, if one does
	call   uint64 // if it is a request
}

// load completes a message of one reply.
func (m *message) load(cargo Cargo) {
	if len(cargo.Data) <= coalesceSize {
		m.frames = append(m.frames, cargo.Data...)
	} else if m.cargo, m.loan = cargo.Data, cargo.loan; m.loan != nil {
		m.frames[lengthSize] = byte(lentFrame)
	}
}

func readFrame(in *bufio.Reader) (frame Cargo, err error) {
	frame.Data, err = wire.ReadFrameInto(in, func(size int) []byte {
		if kind, _ := in.Peek(min(size, 1)); len(kind) > 0 && frameKind(kind[0]) == lentFrame {
			return frame.Borrow(size)
		}
		return make([]byte, size)
	})
	return frame, err
}

// seal gives a message of one finished frame its length.
func (m message) seal() error {
	size := len(m.frames) + len(m.cargo) - lengthSize
	if size > wire.MaxFrame {
		return fault.Invalid.Errorf("a message of %d bytes is over the limit of %d", size, wire.MaxFrame)
	}
	binary.BigEndian.PutUint32(m.frames, uint32(size))
	return nil
}

// sealed is for a frame that cannot be too long.
func sealed(frame []byte) message {
	m := message{frames: frame}
	_ = m.seal()
	return m
}
