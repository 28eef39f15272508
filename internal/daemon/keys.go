package daemon

import (
	"context"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/transport"
)

// keys answers writes, and reads of the dstore.
type keys struct {
	reader
	watches *watches
}

func (k keys) register(mux *transport.Mux) {
	api.Commit.Handle(mux, k.commit)
	(&turns{reader: k.reader}).register(mux)
	api.Get.Handle(mux, k.get)
	api.Peek.Handle(mux, k.peek)
	api.Peek.HandleInstantly(mux, k.peekAtOnce)
	api.List.Handle(mux, k.list)
	api.Watch.Handle(mux, k.watch)
}

func (k keys) commit(ctx context.Context, commands []fsm.Command) (api.Committed, error) {
	ctx, cancel := whileMoving(ctx, k.store, quorumPatience)
	defer cancel()
	results, err := k.store.Commit(ctx, commands)
	return api.Committed{Results: results, Index: k.store.Index()}, err
}

func (k keys) syncUnless(ctx context.Context, stale bool) error {
	if stale {
		return nil
	}
	return k.sync(ctx)
}

func (k keys) get(ctx context.Context, q api.KeyQuery) (api.Stored, error) {
	if err := k.sync(ctx); err != nil {
		return api.Stored{}, err
	}
	return k.peek(ctx, q)
}

func (k keys) peek(_ context.Context, q api.KeyQuery) (stored api.Stored, err error) {
	k.store.View(func(state *fsm.State) { stored, err = k.lookUp(state, q) })
	return stored, err
}

// peekAtOnce does not wait out a long entry, during which the client's pings would go unanswered.
func (k keys) peekAtOnce(q api.KeyQuery) (stored api.Stored, err error) {
	if !k.store.TryView(func(state *fsm.State) { stored, err = k.lookUp(state, q) }) {
		err = transport.ErrWouldWait
	}
	return stored, err
}

func (k keys) lookUp(state *fsm.State, q api.KeyQuery) (api.Stored, error) {
	if err := k.checkCopy(state); err != nil {
		return api.Stored{}, err
	}
	item, err := state.Get(q.Scope, q.Key)
	return api.Stored{Type: item.Value.Type, Revision: item.Revision, Cargo: transport.Cargo{Data: item.Value.Data}}, err
}

func (k keys) list(ctx context.Context, q api.KeyQuery) (page api.Page[fsm.Item], err error) {
	if err := k.syncUnless(ctx, q.Stale); err != nil {
		return page, err
	}
	return view(k.reader, func(state *fsm.State) (api.Page[fsm.Item], error) {
		size := 0
		for item := range state.List(q.Scope, q.Key, q.From) {
			if page.More = size > pageBytes; page.More {
				break
			}
			page.Items, size = append(page.Items, item), size+item.Size()
		}
		return page, state.CheckScope(q.Scope)
	})
}

func (k keys) watch(ctx context.Context, q api.WatchQuery) (changes api.Changes, err error) {
	if q.After == nil {
		if err := k.sync(ctx); err != nil {
			return changes, err
		}
		return view(k.reader, func(state *fsm.State) (api.Changes, error) {
			return api.Changes{Next: state.Revision()}, state.CheckScope(q.Scope)
		})
	}
	return k.watches.changes(ctx, topic{q.Scope, q.Prefix}, *q.After)
}
