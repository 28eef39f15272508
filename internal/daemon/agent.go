package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/head"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/store"
	"github.com/muster-hpc/muster/transport"
)

const (
	// reconnecting is how long without news from the head counts as being out of touch.
	reconnecting = 5 * time.Second
	retryPause   = 100 * time.Millisecond
	goodbyeTime  = 2 * time.Second
	joinPatience = time.Second
)

var (
	errLeft    = errors.New("the node has left")
	errRestart = errors.New("the daemon is to be restarted")
)

// agent is the node's reconciler: it keeps the node in the map and under
// lease, turns the state into orders for the keeper, and commits its news.
type agent struct {
	config   *Config
	store    *store.Store
	endpoint *transport.Endpoint
	info     fsm.NodeInfo
	custody  *custody
	metrics  *metrics

	joined   chan struct{} // closed once id is set and the state shows it
	id       fsm.KeeperID
	joinOnce sync.Once

	leaseUntil atomic.Int64 // set only once the grant's index is applied
	leased     chan struct{}
	restart    chan struct{}
	stopping   atomic.Bool // the whole cluster is, so this node is not leaving it
}

func newAgent(config *Config, custody *custody, metrics *metrics, info fsm.NodeInfo) *agent {
	return &agent{config: config, store: custody.store, endpoint: custody.endpoint, custody: custody, metrics: metrics, info: info, joined: make(chan struct{}), leased: make(chan struct{}, 1), restart: make(chan struct{}, 1)}
}

// awaitJoined returns the node's identity in the state.
func (a *agent) awaitJoined(ctx context.Context) (fsm.KeeperID, error) {
	select {
	case <-a.joined:
		return a.id, nil
	case <-ctx.Done():
		return fsm.KeeperID{}, ctx.Err()
	}
}

// publish tells clients where this daemon is, and by which names --via finds it.
func (a *agent) publish(aliases []string) error {
	return a.config.Dir.SaveContact(clusterdir.Contact{
		Name: a.info.Name, Aliases: aliases, Member: a.info.Member, Addr: a.info.Addr, Others: a.info.Others,
		Launch: a.config.Settings.Launch, Shared: a.info.Shared, Socket: a.endpoint.LocalAddr(),
		Keeper: a.config.KeeperProcess, Daemon: child.Self(),
	})
}

func (a *agent) hasJoined() bool {
	select {
	case <-a.joined:
		return true
	default:
		return false
	}
}

func (a *agent) join(ctx context.Context) error {
	if err := a.store.Sync(ctx); err != nil {
		return err
	}
	settings := &a.config.Settings
	op := fsm.Join{Info: a.info, Vpid: a.config.Vpid, Succeeds: a.config.Succeeds, Launch: settings.Launch, NodeTimeout: settings.NodeTimeout, Expected: settings.Expected}
	a.store.View(func(state *fsm.State) {
		// What the node has changed since its keeper started outlasts its daemons.
		for node := range state.Nodes() {
			if node.Keeper == a.info.Keeper {
				op.Info.Aliases, op.Info.Slots, op.Info.CPUs = node.Aliases, node.Slots, node.CPUs
			}
		}
	})
	if !slices.Equal(op.Info.Aliases, a.info.Aliases) {
		if err := a.publish(op.Info.Aliases); err != nil {
			a.config.Log.Warn("publish the node's aliases", "error", err)
		}
	}
	if err := a.custody.claimOutput(ctx); err != nil {
		return err
	}
	result, err := a.store.Propose(ctx, &op)
	if err == nil {
		err = a.store.Sync(ctx)
	}
	if err == nil {
		a.joinOnce.Do(func() {
			a.id = fsm.KeeperID{Node: result.Node, Keeper: a.info.Keeper}
			close(a.joined)
		})
	}
	return err
}

// renew keeps the node a member, and its lease running.
func (a *agent) renew(ctx context.Context) error {
	for complained := ""; ctx.Err() == nil; notify.Pause(ctx, retryPause, nil) {
		err := a.join(ctx)
		for every := head.RenewEvery(a.store.Header().NodeTimeout); err == nil; {
			stop := a.vouch(ctx, every)
			err = a.holdLease(ctx)
			stop()
		}
		if ctx.Err() == nil && err.Error() != complained {
			complained = err.Error()
			a.config.Log.Warn("not a member; asking to join", "why", err)
		}
	}
	return ctx.Err()
}

// explainDelay says what is wrong with the --join addresses if joining takes
// long. Gossip tries them for ever, and in silence.
func (a *agent) explainDelay(ctx context.Context) {
	notify.Pause(ctx, joinPatience, a.joined)
	for _, addr := range a.config.Join {
		if a.hasJoined() {
			return
		}
		if conn, _, err := a.endpoint.Dial(ctx, addr, "", transport.Calls); err == nil {
			_ = conn.Close()
		} else if ctx.Err() == nil {
			a.config.Log.Warn("cannot join yet; still trying", "why", err)
		}
	}
}

// holdLease gets one lease, and returns when the next is due. That is at once
// if the head changes or the connection breaks, to show that this node lives.
func (a *agent) holdLease(ctx context.Context) error {
	asked := a.config.Clock()
	current, changed := a.store.Head()
	index, err := store.AskHead(ctx, a.store, head.Renew, a.id)
	if err == nil {
		// CatchUp soon leaves a slow parent, and in a busy cluster every node would end up on the head.
		patient, cancel := context.WithTimeout(ctx, head.RenewEvery(a.store.Header().NodeTimeout)/4)
		_ = a.store.AwaitIndex(patient, index)
		cancel()
		err = a.store.CatchUp(ctx, index)
	}
	if err != nil {
		return err
	}
	timeout := a.store.Header().NodeTimeout
	a.leaseUntil.Store(int64(asked + head.LeaseTime(timeout)))
	select {
	case a.leased <- struct{}{}:
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, asked+head.RenewEvery(timeout)-a.config.Clock())
	defer cancel()
	go notify.CancelOn(ctx, changed, cancel)
	if conn, err := a.endpoint.Peer(ctx, current.Member); err == nil {
		notify.CancelOn(ctx, conn.Done(), cancel)
	}
	return nil
}

// report commits the keeper's news, and returns errLeft once the keeper has left.
func (a *agent) report(ctx context.Context) error {
	for committed := uint64(0); ; {
		collected, err := keeper.Collect.Call(ctx, a.config.Link, committed)
		if err != nil {
			return err
		}
		if collected.Left && (len(collected.News) == 0 || a.stopping.Load()) {
			return errLeft
		}
		if err := a.commit(ctx, collected); err == nil {
			committed = collected.First + uint64(len(collected.News))
		} else if collected.Left {
			return errLeft
		} else if !notify.Pause(ctx, retryPause, nil) {
			return ctx.Err()
		}
	}
}

// commit gives up after a while, so that a keeper that has left is noticed without a quorum.
func (a *agent) commit(ctx context.Context, collected keeper.Collected) error {
	if notify.Pause(ctx, goodbyeTime, a.joined); !a.hasJoined() {
		return context.DeadlineExceeded
	}
	a.metrics.reported(collected.News)
	if err := a.custody.secure(ctx, collected.News); err != nil {
		return err
	}
	ctx, cancel := whileMoving(ctx, a.store, goodbyeTime)
	defer cancel()
	_, err := a.store.Propose(ctx, &fsm.Report{From: a.id, First: collected.First, News: collected.News})
	if errors.Is(err, fault.Evicted) {
		return nil // the news is of work that has been taken away
	}
	return err
}

// sayGoodbye has the node's work given to others at once.
func (a *agent) sayGoodbye(how fsm.NodeState) {
	if !a.hasJoined() || a.stopping.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTime)
	defer cancel()
	_, err := a.store.Propose(ctx, &fsm.Mark{ID: a.id, State: how})
	if office, notHead := a.store.Office(ctx); err == nil && notHead == nil {
		err = office.HandOver(ctx)
	}
	if err != nil {
		a.config.Log.Warn("could not tell the cluster that this node is leaving", "error", err)
	}
}
