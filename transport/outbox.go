package transport

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	outboxLimit  = 4 << 20  // senders wait while this much is unwritten
	coalesceSize = 32 << 10 // smaller frames share a write; larger ones are not copied
)

// outbox queues frames for one writer, which sends all that has gathered in
// as few writes as it can.
type outbox struct {
	filled  chan struct{}
	drained notify.Signal

	mu     sync.Mutex
	frames net.Buffers
	size   int
}

// send queues frame once there is room. It gives up when ctx or conn ends.
func (o *outbox) send(ctx, conn context.Context, frame []byte) error {
	if size := len(frame) - lengthSize; size > wire.MaxFrame {
		return fault.Invalid.Errorf("a message of %d bytes is over the limit of %d", size, wire.MaxFrame)
	}
	for o.full() {
		drained := o.drained.Next()
		if !o.full() {
			break
		}
		select {
		case <-drained:
		case <-ctx.Done():
			return ctx.Err()
		case <-conn.Done():
			return context.Cause(conn)
		}
	}
	o.push(frame)
	return nil
}

func (o *outbox) full() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size >= outboxLimit
}

// push queues a frame whether or not there is room.
func (o *outbox) push(frame []byte) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthSize))
	o.mu.Lock()
	if last := len(o.frames) - 1; last >= 0 && len(o.frames[last])+len(frame) <= coalesceSize {
		o.frames[last] = append(o.frames[last], frame...)
	} else {
		o.frames = append(o.frames, frame)
	}
	o.size += len(frame)
	o.mu.Unlock()
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

func (o *outbox) drain(ctx context.Context, w io.Writer) error {
	for {
		select {
		case <-o.filled:
		case <-ctx.Done():
			return ctx.Err()
		}
		o.mu.Lock()
		frames := o.frames
		o.frames, o.size = nil, 0
		o.mu.Unlock()
		o.drained.Raise()
		if _, err := frames.WriteTo(w); err != nil {
			return err
		}
	}
}
