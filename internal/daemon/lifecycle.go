package daemon

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// stopCheck is how often a daemon looks for a reason to stop that nobody told
// it of. It acts on a stopped state one check later, so that the news spreads first.
const stopCheck = time.Second

// unseenClient is how long a transient cluster stays idle where its head cannot see whether a client is left.
const unseenClient = 5 * time.Minute

// awaitStop makes the node leave once its cluster has been stopped, even if the
// client that stopped it has died or could not reach this daemon.
func (a *agent) awaitStop(ctx context.Context) error {
	dir, launch := a.config.Dir, a.config.Settings.Launch
	busy, superseded := time.Now(), a.endpoint.Superseded()
	go func() {
		select {
		case <-superseded:
			a.config.Log.Error("the cluster has been resumed or recovered without this node; stopping")
			a.stopping.Store(true)
			_, _ = keeper.Leave.Call(ctx, a.config.Link, transport.None{}) // a dead link ends the daemon anyway
		case <-ctx.Done():
		}
	}()
	for wasStopped := false; notify.Pause(ctx, stopCheck, nil); {
		stopped, idle := false, false
		if a.hasJoined() {
			a.store.View(func(state *fsm.State) { launch, stopped, idle = state.Launch, state.Stopped(), state.Idle() })
		}
		if !idle {
			busy = time.Now()
		}
		// The mark is also how a later launch takes over, from a head too.
		heading := a.store.Header().Head == a.info.Member
		switch {
		case stopped && wasStopped, launch > 0 && (heading || a.store.SinceContact() > reconnecting) && dir.StoppedLaunch() >= launch:
			if err := a.stop(ctx, launch); err != nil {
				return err
			}
		case idle && !stopped && a.config.Settings.Transient && heading && !dir.InUse() && (a.config.Shared || time.Since(busy) > unseenClient):
			soon, cancel := context.WithTimeout(ctx, stopCheck)
			_, _ = a.store.Propose(soon, &fsm.Shutdown{}) // tried again at the next check
			cancel()
		}
		wasStopped = stopped
	}
	return ctx.Err()
}

func (a *agent) stop(ctx context.Context, launch uint64) error {
	a.stopping.Store(true)
	if err := a.config.Dir.MarkStopped(launch); err != nil {
		a.config.Log.Warn("mark the cluster as stopped", "error", err)
	}
	_, err := keeper.Leave.Call(ctx, a.config.Link, transport.None{})
	return err
}

// tellTrouble keeps the state's word on this node's disk true, for the head to choose voters by.
func (a *agent) tellTrouble(ctx context.Context) error {
	id, err := a.awaitJoined(ctx)
	for ; err == nil; err = ctx.Err() {
		trouble, changed := a.store.Trouble()
		told := false
		a.store.View(func(state *fsm.State) { told = state.Node(id.Node) != nil && state.Node(id.Node).Trouble == trouble })
		if told {
			notify.Pause(ctx, time.Hour, changed)
		} else {
			_, _ = a.store.Propose(ctx, &fsm.UpdateNode{ID: id, Trouble: &trouble}) // the state shows whether it worked
			notify.Pause(ctx, stopCheck, nil)
		}
	}
	return err
}

// lifecycle answers the calls that start, change and stop nodes.
type lifecycle struct {
	reader
	agent  *agent
	gossip *membership.Gossip
}

func (l lifecycle) register(mux *transport.Mux) {
	api.AwaitUp.Handle(mux, l.awaitUp)
	api.AwaitQuiet.Handle(mux, l.awaitQuiet)
	api.UpdateNode.Handle(mux, l.update)
	api.Introduce.Handle(mux, l.introduce)
	api.Found.Handle(mux, func(ctx context.Context, _ transport.None) (transport.None, error) {
		return transport.None{}, l.store.Found(ctx, l.agent.config.Dir.SeedPath(l.agent.config.Settings))
	})
	api.ClaimOutput.Handle(mux, func(ctx context.Context, _ transport.None) (transport.None, error) {
		return transport.None{}, cmp.Or(l.sync(ctx), l.agent.custody.claimOutput(ctx))
	})
	api.AwaitEmpty.Handle(mux, l.awaitEmpty)
	api.Leave.Handle(mux, func(ctx context.Context, _ transport.None) (transport.None, error) {
		return keeper.Leave.Call(ctx, l.agent.config.Link, transport.None{})
	})
	api.Restart.Handle(mux, l.restart)
	api.Stop.Handle(mux, func(ctx context.Context, _ transport.None) (transport.None, error) {
		return transport.None{}, l.agent.stop(ctx, max(l.store.Header().Launch, l.agent.config.Settings.Launch))
	})
}

// restart ends the daemon, for its keeper to start another. The answer may not get out first.
func (l lifecycle) restart(ctx context.Context, _ transport.None) (transport.None, error) {
	if err := l.agent.config.Replaceable(ctx); err != nil {
		return transport.None{}, err
	}
	l.agent.config.Log.Info("restarting, as asked")
	select {
	case l.agent.restart <- struct{}{}:
	default:
	}
	return transport.None{}, nil
}

func (l lifecycle) update(ctx context.Context, op fsm.UpdateNode) (_ transport.None, err error) {
	ctx, cancel := whileMoving(ctx, l.store, quorumPatience)
	defer cancel()
	if op.ID, err = l.agent.awaitJoined(ctx); err == nil {
		_, err = l.store.Propose(ctx, &op)
	}
	if err == nil && op.Aliases != nil {
		err = l.agent.publish(op.Aliases)
	}
	return transport.None{}, err
}

func (l lifecycle) awaitUp(ctx context.Context, q api.UpQuery) (progress api.UpProgress, _ error) {
	ctx, cancel := context.WithTimeout(ctx, keeper.Hold)
	defer cancel()
	voters, standbys := membership.Quota(len(q.Names))
	_ = l.store.Await(ctx, func(state *fsm.State) bool { // running out of time is no error
		names, members := map[string]bool{}, map[proc.MemberID]bool{}
		present := false
		for node := range state.Nodes() {
			present = present || node.Name == q.Without && node.State.Present()
			if node.State == fsm.Up && node.Launch >= q.Launch {
				names[node.Name], members[node.Member] = true, true
			}
		}
		countUp := func(of []proc.MemberID) int {
			return len(slices.DeleteFunc(slices.Clone(of), func(m proc.MemberID) bool { return !members[m] }))
		}
		progress.Missing = slices.DeleteFunc(slices.Clone(q.Names), func(name string) bool { return names[name] })
		voting := countUp(state.Voters)
		progress.Ready = len(progress.Missing) == 0 && voting >= voters && voting+countUp(state.Standbys) >= voters+standbys &&
			(q.Without == "" || !present && voting == len(state.Voters))
		return progress.Ready
	})
	return progress, nil
}

func (l lifecycle) awaitQuiet(ctx context.Context, _ transport.None) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, keeper.Hold)
	defer cancel()
	return l.store.Await(ctx, (*fsm.State).Stopped) == nil, nil
}

func (l lifecycle) introduce(_ context.Context, contacts []clusterdir.Contact) (transport.None, error) {
	defer l.gossip.Nudge()
	for _, contact := range contacts {
		if err := clusterdir.CheckName(contact.Name); err != nil || contact.Name == l.name {
			continue
		}
		if err := l.agent.config.Dir.SaveContact(contact); err != nil {
			return transport.None{}, err
		}
	}
	return transport.None{}, nil
}

// awaitEmpty waits until a node runs nothing, and its going would put no output at risk that others could hold.
func (l lifecycle) awaitEmpty(ctx context.Context, vpid proc.Vpid) (empty bool, _ error) {
	if err := l.sync(ctx); err != nil {
		return false, err
	}
	err := l.hold(ctx, func(state *fsm.State) bool {
		node := state.Node(vpid)
		if empty = node == nil || !state.Busy(vpid); empty && node != nil {
			for segment := range state.Segments() {
				empty = empty && (!slices.Contains(segment.Holders, node.Member) || state.Exposed(segment.ID) == nil)
			}
		}
		return empty
	})
	return empty, err
}
