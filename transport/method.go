package transport

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

// Method names a call and fixes its types for both ends. There are no streams:
// a reader calls again with its cursor, and the callee waits for news. That
// gives flow control, and resumption through any daemon, for nothing.
type Method[Request, Reply any] string

// None is the request or reply of a method that has none.
type None struct{}

// Mux holds the methods that one end answers. The zero Mux has none.
type Mux struct{ handlers, instant map[string]handler }

// handler appends its encoded reply to frame.
type handler func(ctx context.Context, request, frame []byte) (message, error)

// ErrWouldWait passes a call from a method's instant handler to its ordinary one.
var ErrWouldWait = errors.New("the answer is not at hand")

// Handle answers the method with serve, which runs beside all other calls. Its
// context ends when the caller gives up or the connection closes.
func (m Method[Request, Reply]) Handle(mux *Mux, serve func(context.Context, Request) (Reply, error)) {
	m.register(&mux.handlers, serve)
}

// HandleInstantly is Handle for an answer that waits for nothing, not even a lock.
// The connection's reader works it out, which saves waking another thread. Only one
// end of a connection may have such methods, or each reader could wait for the other.
func (m Method[Request, Reply]) HandleInstantly(mux *Mux, serve func(Request) (Reply, error)) {
	m.register(&mux.instant, func(_ context.Context, request Request) (Reply, error) { return serve(request) })
}

func (m Method[Request, Reply]) register(handlers *map[string]handler, serve func(context.Context, Request) (Reply, error)) {
	if *handlers == nil {
		*handlers = map[string]handler{}
	}
	(*handlers)[string(m)] = func(ctx context.Context, body, frame []byte) (message, error) {
		var request Request
		if err := wire.Unmarshal(body, &request); err != nil {
			return message{}, fault.Invalid.Errorf("malformed %s request: %v", m, err)
		}
		reply, err := serve(ctx, request)
		if err != nil {
			return message{}, err
		}
		answer := message{frames: wire.Append(frame, &reply)}
		if reply, ok := any(&reply).(laden); ok {
			answer.load(*reply.hold())
		}
		return answer, nil
	}
}

func (mux *Mux) handler(method []byte) handler {
	if found, ok := mux.handlers[string(method)]; ok {
		return found
	}
	return func(context.Context, []byte, []byte) (message, error) {
		return message{}, fault.Invalid.Errorf("the daemon has no method %q; is it an older version?", method)
	}
}

// Call calls the method. If the connection fails the error is
// fault.Unreachable, and the callee may or may not have acted.
func (m Method[Request, Reply]) Call(ctx context.Context, conn *Conn, request Request) (Reply, error) {
	var reply Reply
	body, err := conn.call(ctx, string(m), &request)
	if err == nil {
		body.Data, err = wire.Cut(body.Data, &reply)
	}
	if reply, ok := any(&reply).(laden); ok {
		*reply.hold() = body
	}
	return reply, err
}

// Ask calls the method on a member, over the shared connection to it.
func (m Method[Request, Reply]) Ask(ctx context.Context, e *Endpoint, member proc.MemberID, request Request) (Reply, error) {
	conn, err := e.Peer(ctx, member)
	if err != nil {
		var none Reply
		return none, err
	}
	return m.Call(ctx, conn, request)
}

type callerKey struct{}

// Caller returns the connection that a handler's call arrived on.
func Caller(ctx context.Context) *Conn { return ctx.Value(callerKey{}).(*Conn) }
