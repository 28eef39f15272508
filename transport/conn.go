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

// maxCalls bounds the calls in progress in each direction. The caller holds
// back any more, since a callee that is full stops reading, and would then miss
// cancellations, pings and the end of the connection.
const maxCalls = 1 << 14

func newFrame(kind frameKind, call uint64) []byte {
	frame := append(make([]byte, lengthSize, 128), byte(kind))
	return binary.BigEndian.AppendUint64(frame, call)
}

// Conn carries concurrent calls, none of which waits for another.
type Conn struct {
	// Welcome is set on connections that this end dialled.
	Welcome Welcome

	raw    net.Conn
	mux    *Mux
	out    outbox
	heard  atomic.Bool   // bytes have arrived since the watchdog last looked
	calls  chan struct{} // a token for each call made
	slots  chan struct{} // and for each being answered
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan<- []byte
	serving map[uint64]context.CancelFunc
}

// NewConn takes over raw and answers calls from mux, which may be nil. Unless
// patience is 0, it closes when calls are waiting and the peer has ignored
// pings for that long.
func NewConn(raw net.Conn, mux *Mux, patience time.Duration) *Conn {
	if mux == nil {
		mux = new(Mux)
	}
	c := &Conn{
		raw:     raw,
		mux:     mux,
		out:     outbox{filled: make(chan struct{}, 1)},
		calls:   make(chan struct{}, maxCalls),
		slots:   make(chan struct{}, maxCalls),
		waiting: map[uint64]chan<- []byte{},
		serving: map[uint64]context.CancelFunc{},
	}
	c.ctx, c.cancel = context.WithCancelCause(context.WithValue(context.Background(), callerKey{}, c))
	go func() { c.fail(c.read()) }()
	go func() { c.fail(c.out.drain(c.ctx, raw)) }()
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

func (c *Conn) call(ctx context.Context, method string, request any) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case c.calls <- struct{}{}: // on a closed connection every holder soon lets go
		defer func() { <-c.calls }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	answer := make(chan []byte, 1)
	c.mu.Lock()
	c.last++
	call := c.last
	c.waiting[call] = answer
	c.mu.Unlock()

	frame := append(append(newFrame(requestFrame, call), byte(len(method))), method...)
	err := c.out.send(ctx, c.ctx, wire.Append(frame, request))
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
			c.out.push(newFrame(cancelFrame, call))
			err = ctx.Err()
		}
	}
	take(&c.mu, c.waiting, call)
	return nil, err
}

func openAnswer(frame []byte) ([]byte, error) {
	if frameKind(frame[0]) == replyFrame {
		return frame[headerSize:], nil
	}
	var failure fault.Error
	if err := wire.Unmarshal(frame[headerSize:], &failure); err != nil {
		return nil, err
	}
	return nil, &failure
}

func take[V any](mu *sync.Mutex, calls map[uint64]V, call uint64) (V, bool) {
	mu.Lock()
	defer mu.Unlock()
	v, ok := calls[call]
	delete(calls, call)
	return v, ok
}

// listening notes each arrival, so that a long frame counts as a sign of life.
type listening struct{ *Conn }

func (l listening) Read(p []byte) (int, error) {
	n, err := l.raw.Read(p)
	l.heard.Store(true)
	return n, err
}

func (c *Conn) read() error {
	in := bufio.NewReaderSize(listening{c}, 16<<10)
	for {
		frame, err := wire.ReadFrame(in)
		if err != nil {
			return err
		}
		if len(frame) < headerSize {
			return errors.New("short frame")
		}
		call := binary.BigEndian.Uint64(frame[1:])
		switch kind := frameKind(frame[0]); kind {
		case requestFrame:
			err = c.dispatch(call, frame[headerSize:])
		case replyFrame, errorFrame:
			if answer, ok := take(&c.mu, c.waiting, call); ok {
				answer <- frame
			}
		case cancelFrame:
			if cancel, ok := take(&c.mu, c.serving, call); ok {
				cancel()
			}
		case pingFrame:
			c.out.push(newFrame(pongFrame, 0))
		case pongFrame:
		default:
			err = fmt.Errorf("unknown frame kind %d", kind)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn) dispatch(call uint64, body []byte) error {
	if len(body) == 0 || len(body) <= int(body[0]) {
		return errors.New("request without a method")
	}
	end := 1 + int(body[0])
	select {
	case c.slots <- struct{}{}:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	ctx, cancel := context.WithCancel(c.ctx)
	c.mu.Lock()
	c.serving[call] = cancel
	c.mu.Unlock()
	go func() {
		// An error that the closing connection caused would pass for a refusal,
		// though the handler may have acted.
		if err := c.answer(ctx, call, body[1:end], body[end:]); err != nil && ctx.Err() == nil {
			c.out.push(wire.Append(newFrame(errorFrame, call), fault.From(err)))
		}
		take(&c.mu, c.serving, call)
		cancel()
		<-c.slots
	}()
	return nil
}

func (c *Conn) answer(ctx context.Context, call uint64, method, request []byte) error {
	serve := c.mux.handlers[string(method)]
	if serve == nil {
		return fault.Invalid.Errorf("the daemon has no method %q; is it an older version?", method)
	}
	frame, err := serve(ctx, request, newFrame(replyFrame, call))
	if err != nil {
		return err
	}
	return c.out.send(ctx, c.ctx, frame)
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
		c.out.push(newFrame(pingFrame, 0))
	}
	c.fail(fmt.Errorf("no answer for %v", patience))
}
