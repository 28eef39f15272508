package transport

import (
	"context"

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
type Mux struct{ handlers map[string]handler }

// A handler appends its encoded reply to frame.
type handler func(ctx context.Context, request, frame []byte) ([]byte, error)

// Handle answers the method with serve, which runs in a goroutine per call.
// Its context ends when the caller gives up or the connection closes.
func (m Method[Request, Reply]) Handle(mux *Mux, serve func(context.Context, Request) (Reply, error)) {
	if mux.handlers == nil {
		mux.handlers = map[string]handler{}
	}
	mux.handlers[string(m)] = func(ctx context.Context, body, frame []byte) ([]byte, error) {
		var request Request
		if err := wire.Unmarshal(body, &request); err != nil {
			return nil, fault.Invalid.Errorf("malformed %s request: %v", m, err)
		}
		reply, err := serve(ctx, request)
		if err != nil {
			return nil, err
		}
		return wire.Append(frame, &reply), nil
	}
}

// Call calls the method. If the connection fails the error is
// fault.Unreachable, and the callee may or may not have acted.
func (m Method[Request, Reply]) Call(ctx context.Context, conn *Conn, request Request) (Reply, error) {
	var reply Reply
	body, err := conn.call(ctx, string(m), &request)
	if err == nil {
		err = wire.Unmarshal(body, &reply)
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
