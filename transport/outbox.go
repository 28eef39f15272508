package transport

import (
	"context"
	"io"
	"runtime"
	"sync"

	"github.com/muster-hpc/muster/internal/notify"
)

const (
	outboxLimit  = 4 << 20  // senders wait while this much is unwritten
	coalesceSize = 32 << 10 // smaller frames share a write; larger ones are not copied
)

// outbox queues sealed frames for one writer, which sends all that has
// gathered in as few writes as it can.
type outbox struct {
	to      io.Writer
	fail    func(error) // closes the connection
	filled  chan struct{}
	drained notify.Signal
	writing chan struct{} // held by whoever writes

	mu     sync.Mutex
	frames [][]byte
	loans  []*loan // in which some of them are
	size   int
	last   uint64 // the call that the last message made, if it was a request
	unread bool   // no answer has shown that the peer has read the last message
}

// send queues m once there is room. It gives up when ctx or conn ends. If
// direct is set and m is alone, it saves waking the writer by doing its work.
func (o *outbox) send(ctx, conn context.Context, m message, direct bool) error {
	if direct && o.writeAtOnce(m) {
		return nil
	}
	for o.queued() >= outboxLimit {
		drained := o.drained.Next()
		if o.queued() < outboxLimit {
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
	o.push(m)
	return nil
}

func (o *outbox) writeAtOnce(m message) bool {
	select {
	case o.writing <- struct{}{}:
		defer func() { <-o.writing }()
	default:
		return false
	}
	if !o.admitAlone(m) {
		return false
	}
	if err := o.write(m.frames, m.cargo); err != nil {
		o.fail(err)
	}
	repay(m.loan)
	return true
}

// admitAlone lets m go ahead if nothing is queued. A reply can wait for the peer
// to read, but a request must not outlast its context, so it needs an empty socket.
func (o *outbox) admitAlone(m message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size > 0 || m.call != 0 && o.unread {
		return false
	}
	o.last, o.unread = m.call, true
	return true
}

// answered notes that the peer has read all up to a call.
func (o *outbox) answered(call uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unread = o.unread && call != o.last
}

func (o *outbox) queued() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size
}

// push queues m whether or not there is room.
func (o *outbox) push(m message) {
	o.mu.Lock()
	if last := len(o.frames) - 1; last >= 0 && len(o.frames[last])+len(m.frames) <= coalesceSize {
		o.frames[last] = append(o.frames[last], m.frames...)
	} else {
		o.frames = append(o.frames, m.frames)
	}
	if m.cargo != nil {
		o.frames, o.loans = append(o.frames, m.cargo), append(o.loans, m.loan)
	}
	o.size += len(m.frames) + len(m.cargo)
	o.last, o.unread = m.call, true
	o.mu.Unlock()
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

func (o *outbox) drain(ctx context.Context) error {
	for {
		select {
		case <-o.filled:
		case <-ctx.Done():
			return ctx.Err()
		}
		runtime.Gosched() // for those that are about to add to it
		if err := o.writeQueued(); err != nil {
			return err
		}
	}
}

func (o *outbox) writeQueued() error {
	o.writing <- struct{}{}
	defer func() { <-o.writing }()
	o.mu.Lock()
	queue := o.frames
	defer repay(o.loans...)
	o.frames, o.loans, o.size = nil, nil, 0
	o.mu.Unlock()
	o.drained.Raise()
	return o.write(queue...)
}

func (o *outbox) write(pieces ...[]byte) (err error) {
	for _, piece := range pieces {
		if len(piece) > 0 && err == nil {
			_, err = o.to.Write(piece)
		}
	}
	return err
}
