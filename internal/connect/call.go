package connect

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

// maxDeaths ends a call that has lost so many daemons that it may be what kills them.
const maxDeaths = 100

// Call calls a method, again on another daemon if this one dies or has no quorum.
func Call[Request, Reply any](ctx context.Context, s *Session, method transport.Method[Request, Reply], request Request) (Reply, error) {
	reply, _, err := call(ctx, s, method, request)
	return reply, err
}

// call also reports whether an attempt failed in a way that may have left an effect.
func call[Request, Reply any](ctx context.Context, s *Session, method transport.Method[Request, Reply], request Request) (reply Reply, uncertain bool, err error) {
	var troubled time.Time
	deaths := 0
	for backoff := (notify.Backoff{Max: 50 * time.Millisecond}); ; {
		conn, err := s.connect(ctx)
		if err != nil {
			return reply, uncertain, err
		}
		began := time.Now()
		if reply, err = method.Call(ctx, conn, request); err == nil {
			return reply, uncertain, nil
		}
		uncertain = uncertain || errors.Is(err, fault.Unreachable) || errors.Is(err, fault.Unknown)
		switch {
		case ctx.Err() != nil:
			return reply, true, ctx.Err()
		case errors.Is(err, fault.Unreachable) && conn.Err() != nil:
			// While another daemon answers, the cluster is alive, however long the call waits.
			if deaths++; deaths == maxDeaths {
				return reply, uncertain, err
			}
			continue
		case errors.Is(err, fault.Unreachable), errors.Is(err, fault.NoQuorum), errors.Is(err, fault.Unknown):
			troubled = cmp.Or(troubled, began)
			if s.via == "" {
				_ = conn.Close() // it may be the one that is cut off
			}
		default:
			return reply, uncertain, err
		}
		if time.Since(troubled) > quorumTime {
			return reply, uncertain, err
		}
		if time.Since(began) < backoff.Max && conn.Err() == nil {
			backoff.Pause(ctx, nil)
		}
	}
}

// Queries returns the read-only questions, asked through this session.
func (s *Session) Queries() api.Queries {
	return api.Queries{Status: Bind(s, api.GetStatus), Nodes: Bind(s, api.Nodes), Jobs: Bind(s, api.Jobs), Processes: Bind(s, api.Processes), Events: Bind(s, api.Events)}
}

// Bind returns Call for one session and method.
func Bind[Request, Reply any](s *Session, method transport.Method[Request, Reply]) func(context.Context, Request) (Reply, error) {
	return func(ctx context.Context, request Request) (Reply, error) { return Call(ctx, s, method, request) }
}
