package transport

import (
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

	lengthSize = 4
	headerSize = 9
)

func newFrame(kind frameKind, call uint64) []byte {
	frame := append(make([]byte, lengthSize, 128), byte(kind))
	return binary.BigEndian.AppendUint64(frame, call)
}

// seal gives a finished frame its length.
func seal(frame []byte) ([]byte, error) {
	size := len(frame) - lengthSize
	if size > wire.MaxFrame {
		return nil, fault.Invalid.Errorf("a message of %d bytes is over the limit of %d", size, wire.MaxFrame)
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame, nil
}

// signalFrame returns a sealed frame with no body.
func signalFrame(kind frameKind, call uint64) []byte {
	frame, _ := seal(newFrame(kind, call))
	return frame
}
