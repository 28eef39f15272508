package node

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/transport"
)

// commons lets a keeper use the cluster as any client does, which makes its writes take effect once.
type commons struct{ dir clusterdir.Dir }

// persist repeats a call that had no effect for want of a daemon or a head.
func persist[Reply any](ctx context.Context, c commons, call func(*connect.Session) (Reply, error)) (reply Reply, err error) {
	for backoff := (notify.Backoff{Max: time.Second}); ; {
		var session *connect.Session
		if session, err = connect.Open(ctx, c.dir, ""); err == nil {
			reply, err = call(session)
			_ = session.Close()
		}
		transient := errors.Is(err, fault.NoQuorum) || errors.Is(err, fault.Unreachable) || errors.Is(err, connect.ErrNoCluster)
		if !transient || !backoff.Pause(ctx, nil) {
			return reply, err
		}
	}
}

// await repeats a call that answers nil while it has nothing yet.
func await[Request, Reply any](ctx context.Context, c commons, method transport.Method[Request, *Reply], request Request) (Reply, error) {
	return persist(ctx, c, func(session *connect.Session) (none Reply, _ error) {
		for {
			if reply, err := connect.Call(ctx, session, method, request); err != nil {
				return none, err
			} else if reply != nil {
				return *reply, nil
			}
		}
	})
}

func (c commons) Commit(ctx context.Context, op fsm.Op) (fsm.Result, error) {
	return persist(ctx, c, func(session *connect.Session) (fsm.Result, error) { return session.Commit(ctx, op) })
}

func (c commons) Key(ctx context.Context, key string, wait bool) (fsm.Item, error) {
	if wait {
		return await(ctx, c, api.AwaitKey, key)
	}
	return persist(ctx, c, func(session *connect.Session) (fsm.Item, error) {
		stored, err := connect.Call(ctx, session, api.Get, api.KeyQuery{Key: key})
		return stored.Item(key), err
	})
}

func (c commons) Describe(ctx context.Context, run fsm.RunID) (keeper.Launching, error) {
	return await(ctx, c, api.AwaitRun, run)
}

func (c commons) Spawned(ctx context.Context, run fsm.RunID) (keeper.Launching, error) {
	return await(ctx, c, api.AwaitSpawned, run)
}

func (c commons) Meet(ctx context.Context, meeting keeper.Meeting) (pmix.Gathered, error) {
	return await(ctx, c, api.AwaitMeeting, meeting)
}

func (c commons) Export(ctx context.Context, exporting keeper.Exporting) ([]byte, error) {
	return persist(ctx, c, func(session *connect.Session) ([]byte, error) {
		return connect.Call(ctx, session, api.Export, exporting)
	})
}
