package transport

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
)

// maxIdleWorkers bounds the goroutines that stay for a connection's next calls.
// A new one would spend longer growing its stack than answering.
const maxIdleWorkers = 128

// callee is the half of a connection that answers calls.
type callee struct {
	conn     *Conn
	mux      *Mux
	slots    chan struct{} // a token for each call being answered
	work     chan func()
	idle     atomic.Int32
	latest   atomic.Uint64 // the last call to arrive
	gathered message       // instant answers that are not sent yet; for the reader only

	mu      sync.Mutex
	serving map[uint64]context.CancelFunc
}

func newCallee(conn *Conn, mux *Mux) callee {
	return callee{conn: conn, mux: mux, slots: make(chan struct{}, maxCalls), work: make(chan func()), serving: map[uint64]context.CancelFunc{}}
}

func (c *callee) dispatch(call uint64, body []byte) error {
	if len(body) == 0 || len(body) <= int(body[0]) {
		return errors.New("request without a method")
	}
	end := 1 + int(body[0])
	method, request := body[1:end], body[end:]
	c.latest.Store(call)
	if serve := c.mux.instant[string(method)]; serve != nil {
		if reply, err := serve(c.conn.ctx, request, newFrame(replyFrame, call)); !errors.Is(err, ErrWouldWait) {
			return c.gather(answer(c.conn.ctx, call, reply, err))
		}
	}
	select {
	case c.slots <- struct{}{}:
	case <-c.conn.ctx.Done():
		return c.conn.ctx.Err()
	}
	ctx, cancel := context.WithCancel(c.conn.ctx)
	c.mu.Lock()
	c.serving[call] = cancel
	c.mu.Unlock()
	c.start(func() {
		reply, err := c.mux.handler(method)(ctx, request, newFrame(replyFrame, call))
		if m := answer(ctx, call, reply, err); m.frames != nil {
			_ = c.conn.out.send(ctx, c.conn.ctx, m, call == c.latest.Load()) // fails only if nobody waits for it
		}
		c.cancel(call)
		<-c.slots
	})
	return nil
}

// answer returns a call's sealed reply or error, or nothing if it failed once ctx had ended.
func answer(ctx context.Context, call uint64, reply message, err error) message {
	if err == nil {
		err = reply.seal()
	}
	switch {
	case err == nil:
		return reply
	case ctx.Err() != nil:
		// An error that the closing connection caused would pass for a refusal,
		// though the handler may have acted.
		return message{}
	}
	return sealed(wire.Append(newFrame(errorFrame, call), fault.From(err)))
}

func (c *callee) cancel(call uint64) {
	if cancel, ok := take(&c.mu, c.serving, call); ok {
		cancel()
	}
}

// start gives work to an idle worker, or else to a new one.
func (c *callee) start(work func()) {
	select {
	case c.work <- work:
	default:
		go func() {
			for ; work != nil; work = c.awaitWork() {
				work()
			}
		}()
	}
}

func (c *callee) awaitWork() (work func()) {
	defer c.idle.Add(-1)
	if c.idle.Add(1) <= maxIdleWorkers {
		work = <-c.work
	}
	return work
}

// dismiss ends the idle workers, once the reader has ended.
func (c *callee) dismiss() { close(c.work) }

func (c *callee) gather(m message) error {
	if c.gathered.frames != nil {
		m.frames = append(c.gathered.frames, m.frames...)
	}
	if c.gathered = m; m.cargo == nil && len(m.frames) < coalesceSize {
		return nil
	}
	return c.flush()
}

// flush holds the reader up while the peer does not read, which bounds the answers in memory.
func (c *callee) flush() error {
	m := c.gathered
	if c.gathered = (message{}); m.frames == nil {
		return nil
	}
	return c.conn.out.send(c.conn.ctx, c.conn.ctx, m, true)
}
