package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/transport"
)

const (
	// largeWrites is how many go through one daemon at once: enough to keep the log busy.
	largeWrites = 4
	// turnTime is how long one may keep others waiting, as its client may be frozen.
	turnTime = 10 * time.Second
)

// turns has clients wait before they send large writes. Once sent, those take
// memory here and on every other daemon, however many are ahead of them.
type turns struct {
	reader
	taken chan struct{}
	ends  sync.Map // of context.CancelFunc, by the number that the client chose
}

func (t *turns) register(mux *transport.Mux) {
	t.taken = make(chan struct{}, largeWrites)
	api.AwaitTurn.Handle(mux, t.await)
	api.EndTurn.HandleInstantly(mux, func(number uint64) (transport.None, error) {
		if end, ok := t.ends.Load(number); ok {
			end.(context.CancelFunc)()
		}
		return transport.None{}, nil
	})
}

func (t *turns) await(ctx context.Context, number uint64) (none transport.None, _ error) {
	for ctx.Err() == nil {
		moving, cancel := whileMoving(ctx, t.store, quorumPatience)
		select {
		case t.taken <- struct{}{}:
			cancel()
			t.begin(number, transport.Caller(ctx))
			return none, nil
		case <-moving.Done():
			cancel()
		}
		if err := t.sync(ctx); err != nil {
			return none, err
		}
	}
	return none, ctx.Err()
}

func (t *turns) begin(number uint64, client *transport.Conn) {
	turn, end := context.WithTimeout(context.Background(), turnTime)
	t.ends.Store(number, end)
	go func() {
		select {
		case <-turn.Done():
		case <-client.Done():
		}
		end()
		t.ends.Delete(number)
		<-t.taken
	}()
}
