package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

// Restart has the daemons of some nodes, or with no names of all that are up,
// start afresh from the executable on disk. Each is back before the next goes.
func Restart(ctx context.Context, dir clusterdir.Dir, names []string, restarted func(api.Node)) error {
	return edit(ctx, dir, func(ctx context.Context, l *launch, session *connect.Session, nodes []api.Node) error {
		if len(names) == 0 {
			names = upNames(nodes)
		}
		for _, name := range names {
			target, err := fsm.Resolve(name, nodes, func(n api.Node) (string, []string) { return n.Name, n.Aliases })
			if err != nil {
				return err
			}
			if target, err = l.restart(ctx, session, target.Name); err != nil {
				return fmt.Errorf("restart %s: %w", name, err)
			}
			restarted(target)
		}
		return nil
	})
}

func (l *launch) restart(ctx context.Context, session *connect.Session, name string) (api.Node, error) {
	old, err := currentNode(ctx, session, name)
	if err != nil {
		return old, err
	}
	contact, err := l.dir.Contact(name)
	if err != nil || !contact.Shared { // then it names the port of the node's first daemon
		contact = clusterdir.Contact{Name: name, Addr: old.Addr}
	}
	conn, err := l.reach(ctx, contact)
	if err != nil {
		return old, err
	}
	defer conn.Close()
	if _, err := api.Restart.Call(ctx, conn, transport.None{}); err != nil && !errors.Is(err, fault.Unreachable) {
		return old, err
	}
	return awaitNewDaemon(ctx, session, old)
}

func awaitNewDaemon(ctx context.Context, session *connect.Session, old api.Node) (api.Node, error) {
	deadline := time.Now().Add(formTime)
	for backoff := (notify.Backoff{Max: 50 * time.Millisecond}); time.Now().Before(deadline) && backoff.Pause(ctx, nil); {
		if now, err := currentNode(ctx, session, old.Name); err == nil && !now.Stale && now.PID != old.PID {
			return now, nil
		}
	}
	return old, cmp.Or(ctx.Err(), fmt.Errorf("its new daemon has not joined in %v; see its log in %s", formTime, old.DataDir))
}

func currentNode(ctx context.Context, session *connect.Session, name string) (api.Node, error) {
	nodes, err := connect.Call(ctx, session, api.Nodes, transport.None{})
	if err != nil {
		return api.Node{}, err
	}
	return fsm.Resolve(name, nodes, func(n api.Node) (string, []string) { return n.Name, nil })
}
