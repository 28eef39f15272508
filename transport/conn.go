package transport

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/socket"
	"github.com/muster-hpc/muster/internal/wire"
)

// maxCalls bounds the calls in progress in each direction. The caller holds
// back any more, since a callee that is full stops reading, and would then miss
// cancellations, pings and the end of the connection.
const maxCalls = 1 << 14

// leastSocketBuffer is what a socket takes at once if its peer has read all.
const leastSocketBuffer = 4 << 10

// Conn carries concurrent calls, none of which waits for another.
type Conn struct {
	// Welcome is set on connections that this end dialled.
	Welcome Welcome

	raw    net.Conn
	callee callee
	out    outbox
	heard  atomic.Bool   // bytes have arrived since the watchdog last looked
	calls  chan struct{} // a token for each call made
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan<- Cargo
}

// NewConn takes over raw and answers calls from mux, which may be nil. Unless
// patience is 0, it closes when calls are waiting and the peer has ignored
// pings for that long.
func NewConn(raw net.Conn, mux *Mux, patience time.Duration) *Conn {
	if mux == nil {
		mux = new(Mux)
	}
	raw = socket.Quick(raw)
	c := &Conn{
		raw:     raw,
		calls:   make(chan struct{}, maxCalls),
		waiting: map[uint64]chan<- Cargo{},
	}
	c.ctx, c.cancel = context.WithCancelCause(context.WithValue(context.Background(), callerKey{}, c))
	c.out = outbox{to: raw, fail: c.fail, filled: make(chan struct{}, 1), writing: make(chan struct{}, 1)}
	c.callee = newCallee(c, mux)
	go func() { c.fail(c.read()) }()
	go func() { c.fail(c.out.drain(c.ctx)) }()
	if patience > 0 {
		go c.watch(patience)
	}
	return c
}

// Done is closed when the connection is.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err says why the connection closed, or is nil while it is open.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Close closes the connection and fails the calls on it.
func (c *Conn) Close() error {
	c.fail(net.ErrClosed)
	return nil
}

func (c *Conn) fail(cause error) {
	c.cancel(fault.Unreachable.Errorf("connection lost: %v", cause))
	_ = c.raw.Close()
}

func (c *Conn) call(ctx context.Context, method string, request any) (Cargo, error) {
	if err := ctx.Err(); err != nil {
		return Cargo{}, err
	}
	select {
	case c.calls <- struct{}{}: // on a closed connection every holder soon lets go
		defer func() { <-c.calls }()
	case <-ctx.Done():
		return Cargo{}, ctx.Err()
	}
	answer := make(chan Cargo, 1)
	c.mu.Lock()
	c.last++
	call := c.last
	c.waiting[call] = answer
	c.mu.Unlock()

	frame := append(append(newFrame(requestFrame, call), byte(len(method))), method...)
	m := message{frames: wire.Append(frame, request), call: call}
	err := m.seal()
	if err == nil {
		err = c.out.send(ctx, c.ctx, m, len(m.frames) <= leastSocketBuffer)
	}
	if err == nil {
		select {
		case frame := <-answer:
			return openAnswer(frame)
		case <-c.ctx.Done():
			if len(answer) > 0 { // the peer answered, then closed
				return openAnswer(<-answer)
			}
			err = c.Err()
		case <-ctx.Done():
			c.out.push(sealed(newFrame(cancelFrame, call)))
			err = ctx.Err()
		}
	}
	take(&c.mu, c.waiting, call)
	return Cargo{}, err
}

func openAnswer(frame Cargo) (Cargo, error) {
	kind := frameKind(frame.Data[0])
	if frame.Data = frame.Data[headerSize:]; kind != errorFrame {
		return frame, nil
	}
	var failure fault.Error
	if err := wire.Unmarshal(frame.Data, &failure); err != nil {
		return Cargo{}, err
	}
	return Cargo{}, &failure
}

func take[V any](mu *sync.Mutex, calls map[uint64]V, call uint64) (V, bool) {
	mu.Lock()
	defer mu.Unlock()
	v, ok := calls[call]
	delete(calls, call)
	return v, ok
}

// listening notes each arrival, so that a long frame counts as a sign of life.
// Before it waits for one, it sends the answers that the reader has gathered.
type listening struct{ *Conn }

func (l listening) Read(p []byte) (int, error) {
	if err := l.callee.flush(); err != nil {
		return 0, err
	}
	n, err := l.raw.Read(p)
	l.heard.Store(true)
	return n, err
}

func (c *Conn) read() error {
	defer c.callee.dismiss()
	in := bufio.NewReaderSize(listening{c}, 16<<10)
	for {
		arrived, err := readFrame(in)
		if err != nil {
			return err
		}
		frame := arrived.Data
		if len(frame) < headerSize {
			return errors.New("short frame")
		}
		call := binary.BigEndian.Uint64(frame[1:])
		switch kind := frameKind(frame[0]); kind {
		case requestFrame:
			err = c.callee.dispatch(call, frame[headerSize:])
		case replyFrame, lentFrame, errorFrame:
			c.deliver(call, arrived)
		case cancelFrame:
			c.callee.cancel(call)
		case pingFrame:
			c.out.push(sealed(newFrame(pongFrame, 0)))
		case pongFrame:
		default:
			err = fmt.Errorf("unknown frame kind %d", kind)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn) deliver(call uint64, frame Cargo) {
	c.out.answered(call)
	if answer, ok := take(&c.mu, c.waiting, call); ok {
		answer <- frame
	}
}

// watch counts silent ticks rather than time, so that a pause of this process
// is not blamed on the peer.
func (c *Conn) watch(patience time.Duration) {
	const ticks = 4
	ticker := time.NewTicker(patience / ticks)
	defer ticker.Stop()
	for silent := 0; silent < ticks; {
		select {
		case <-ticker.C:
		case <-c.ctx.Done():
			return
		}
		c.mu.Lock()
		idle := len(c.waiting) == 0
		c.mu.Unlock()
		if c.heard.Swap(false) || idle {
			silent = 0
			continue
		}
		silent++
		c.out.push(sealed(newFrame(pingFrame, 0)))
	}
	c.fail(fmt.Errorf("no answer for %v", patience))
}
