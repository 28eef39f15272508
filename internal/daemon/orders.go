package daemon

import (
	"bytes"
	"context"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/wire"
)

// releasePage is about the most of a fence's cards that one call carries.
const releasePage = 4 << 20

// order tells the keeper what should be running, whenever that changes.
func (a *agent) order(ctx context.Context) error {
	id, err := a.awaitJoined(ctx)
	for last := []byte(nil); err == nil; {
		changed := a.store.NextChange()
		// The lease is read first, so the state that goes with it is at least as new.
		orders := keeper.Orders{Epoch: a.config.Settings.Epoch, LeaseUntil: time.Duration(a.leaseUntil.Load())}
		var index uint64
		a.store.View(func(state *fsm.State) {
			index, orders.NodeTimeout, orders.Parts = state.Index, state.NodeTimeout, partOrders(state, id)
		})
		if encoded := wire.Marshal(&orders); !bytes.Equal(encoded, last) {
			last, orders.Index = encoded, index
			err = a.send(ctx, orders)
		}
		select {
		case <-changed:
		case <-a.leased:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func partOrders(state *fsm.State, id fsm.KeeperID) (orders []keeper.PartOrder) {
	if _, err := state.Holder(id); err != nil {
		return nil
	}
	for job := range state.RunningJobs() {
		if part := job.Run.Part(id.Node); part != nil && part.State == fsm.PartRunning {
			orders = append(orders, keeper.PartOrder{
				Run:     fsm.RunID{Job: job.ID, Attempt: job.Attempt()},
				Stop:    job.Outcome.Cause != fsm.NoCause,
				Fences:  job.Run.Fence.Completed,
				Signals: job.Run.Signals,
			})
		}
	}
	return orders
}

func (a *agent) send(ctx context.Context, orders keeper.Orders) error {
	needs, err := keeper.Obey.Call(ctx, a.config.Link, orders)
	for _, need := range needs {
		if err == nil {
			err = a.supply(ctx, need)
		}
	}
	return err
}

func (a *agent) supply(ctx context.Context, need keeper.Need) error {
	launch := keeper.Launching{Run: need.Run, Node: a.id.Node}
	var fence fsm.Fence
	a.store.View(func(state *fsm.State) {
		if job, err := state.Job(need.Run.Job); err == nil && job.Attempt() == need.Run.Attempt {
			launch.Spec, launch.Map, fence = job.Spec, job.Run.Map, job.Run.Fence
			for _, node := range state.Eligible(job.Spec) {
				launch.Universe += node.Slots
			}
			launch.Universe = max(launch.Universe, job.Size())
		}
	})
	switch {
	case launch.Spec == nil: // the attempt is over, as the next orders will say
		return nil
	case need.Launch:
		_, err := keeper.Launch.Call(ctx, a.config.Link, launch)
		return err
	}
	for cards := fence.Released; ; {
		n := 0
		for size := 0; n < len(cards) && size < releasePage; n++ {
			size += cards[n].Size()
		}
		page := keeper.Releasing{Run: need.Run, Fence: fence.Completed, Cards: cards[:n], Last: n == len(cards)}
		if _, err := keeper.Release.Call(ctx, a.config.Link, page); err != nil || page.Last {
			return err
		}
		cards = cards[n:]
	}
}
