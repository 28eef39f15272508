package daemon

import (
	"bytes"
	"context"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/wire"
)

// keeperPage is about the most cards or tasks that one call carries, in bytes.
const keeperPage = 256 << 10

// order tells the keeper what should be running, whenever that changes.
func (a *agent) order(ctx context.Context) error {
	id, err := a.awaitJoined(ctx)
	for last := []byte(nil); err == nil; {
		changed := a.store.NextChange()
		// The lease is read first, so the state that goes with it is at least as new.
		orders := keeper.Orders{Epoch: a.config.Settings.Epoch, LeaseUntil: time.Duration(a.leaseUntil.Load())}
		var index uint64
		a.store.View(func(state *fsm.State) {
			index, orders.NodeTimeout = state.Index, state.NodeTimeout
			if node, err := state.Holder(id); err == nil {
				orders.Parts, orders.Hands = partOrders(state, id), handOrders(state, node)
			}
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
	for job := range state.RunningJobs() {
		if part := job.Run.Part(id.Node); part != nil && part.State == fsm.PartRunning {
			orders = append(orders, keeper.PartOrder{
				Run:     fsm.RunID{Job: job.ID, Attempt: job.Attempt()},
				Stop:    job.Outcome.Cause != fsm.NoCause,
				Fences:  job.Run.Fence.Completed,
				Signals: job.Run.Signals,
				Lost:    job.Run.Lost,
			})
		}
	}
	return orders
}

func handOrders(state *fsm.State, node *fsm.Node) (orders []keeper.HandOrder) {
	for job := range state.RunningJobs() {
		if job.Farm == nil || job.Farm.Hand(node.Vpid) == nil {
			continue
		}
		hand := job.Farm.Hand(node.Vpid)
		order := keeper.HandOrder{Job: job.ID, Hand: hand.ID, Signals: hand.Signals, Stop: job.Halted() || state.Stopping || node.Drain == fsm.Evicting}
		if !order.Stop && job.Outcome.Cause == fsm.NoCause && node.Available() {
			order.Limit = hand.Limit
		}
		if n := len(hand.Held); n > 0 {
			order.Ticket = hand.Held[n-1].Ticket
		}
		for i := 0; job.Outcome.Cause == fsm.Replacement && i < len(hand.Held); i++ {
			if ticket := hand.Held[i].Ticket; !state.Wanted(job, ticket) {
				order.Unwanted = append(order.Unwanted, ticket)
			}
		}
		orders = append(orders, order)
	}
	return orders
}

func (a *agent) send(ctx context.Context, orders keeper.Orders) error {
	needs, err := keeper.Obey.Call(ctx, a.config.Link, orders)
	a.metrics.ordered(orders.Parts, needs)
	for _, need := range needs {
		if err == nil && need.Hand != 0 {
			err = a.deal(ctx, need)
		} else if err == nil {
			err = a.supply(ctx, need)
		}
	}
	return err
}

func (a *agent) deal(ctx context.Context, need keeper.Need) error {
	for {
		dealing := keeper.Dealing{Job: need.Run.Job, Hand: need.Hand}
		more := false
		a.store.View(func(state *fsm.State) {
			if job, err := state.Job(need.Run.Job); err == nil {
				more = fillDealing(&dealing, job, job.Farm.Hand(a.id.Node), need)
			}
		})
		if len(dealing.Tasks) == 0 {
			return nil
		}
		if _, err := keeper.Deal.Call(ctx, a.config.Link, dealing); err != nil || !more {
			return err
		}
		need.Launch, need.Received = false, dealing.Tasks[len(dealing.Tasks)-1].Ticket
	}
}

// fillDealing adds a page of the tasks that a keeper needs, and reports whether there are more.
func fillDealing(dealing *keeper.Dealing, job *fsm.Job, hand *fsm.Hand, need keeper.Need) bool {
	if hand == nil || hand.ID != need.Hand {
		return false
	}
	tasks := &job.Spec.Farm.Tasks
	if need.Launch {
		spec, farm := *job.Spec, *job.Spec.Farm
		farm.Tasks, spec.Farm = tasks.Shape(), &farm
		dealing.Spec, dealing.Size = &spec, job.Size()
	}
	size := 0
	for _, held := range hand.Held {
		if size > keeperPage {
			return true
		}
		if held.Ticket > need.Received {
			values := tasks.Values(int(held.Task))
			dealing.Tasks = append(dealing.Tasks, keeper.Task{Ticket: held.Ticket, Task: held.Task, Attempt: int(job.Farm.Latest(held.Task).Attempts), Values: values})
			for _, value := range values {
				size += len(value) + 32
			}
		}
	}
	return false
}

func (a *agent) supply(ctx context.Context, need keeper.Need) error {
	var launch keeper.Launching
	var fence fsm.Fence
	a.store.View(func(state *fsm.State) {
		if job, err := state.Job(need.Run.Job); err == nil && job.Attempt() == need.Run.Attempt {
			launch, fence = launching(state, job), job.Run.Fence
			launch.Node = a.id.Node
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
		for size := 0; n < len(cards) && size < keeperPage; n++ {
			size += cards[n].Size()
		}
		page := keeper.Releasing{Run: need.Run, Fence: fence.Completed, Cards: cards[:n], Last: n == len(cards)}
		if _, err := keeper.Release.Call(ctx, a.config.Link, page); err != nil || page.Last {
			return err
		}
		cards = cards[n:]
	}
}
