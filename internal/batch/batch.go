// Package batch lets concurrent requests share one round trip.
package batch

import (
	"context"
	"runtime"
	"slices"
	"sync"
)

// Batcher runs one batch at a time, of all that gathered during the last. A
// lone request thus waits for no timer, and a crowd shares one round trip.
type Batcher[In, Out any] struct {
	Run   func([]In) ([]Out, error)
	Weigh func(In) int // nil for batches of any size
	Limit int

	mu      sync.Mutex
	queue   []*ticket[In, Out]
	running bool
}

type ticket[In, Out any] struct {
	ctx  context.Context
	in   In
	out  Out
	err  error
	done chan struct{}
}

// Do returns in's outcome from a batch that began after the call did.
func (b *Batcher[In, Out]) Do(ctx context.Context, in In) (Out, error) {
	t := &ticket[In, Out]{ctx: ctx, in: in, done: make(chan struct{})}
	b.mu.Lock()
	b.queue = append(b.queue, t)
	if !b.running {
		b.running = true
		go b.drain()
	}
	b.mu.Unlock()
	select {
	case <-t.done:
		return t.out, t.err
	case <-ctx.Done():
		var none Out
		return none, ctx.Err()
	}
}

func (b *Batcher[In, Out]) drain() {
	for tickets := b.take(); len(tickets) > 0; tickets = b.take() {
		ins := make([]In, len(tickets))
		for i, t := range tickets {
			ins[i] = t.in
		}
		outs, err := b.Run(ins)
		for i, t := range tickets {
			if t.err = err; err == nil {
				t.out = outs[i]
			}
			close(t.done)
		}
		// Those who ask again at once would otherwise just miss the next batch,
		// and the crowd would stay split in two.
		if len(tickets) > 1 {
			runtime.Gosched()
		}
	}
}

// take removes the next batch from the queue, dropping abandoned requests.
func (b *Batcher[In, Out]) take() []*ticket[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := slices.DeleteFunc(b.queue, func(t *ticket[In, Out]) bool { return t.ctx.Err() != nil })
	n := 0
	for weight := 0; n < len(queue); n++ {
		if b.Weigh != nil {
			if weight += b.Weigh(queue[n].in); weight > b.Limit && n > 0 {
				break
			}
		}
	}
	b.queue, b.running = slices.Clone(queue[n:]), n > 0
	return queue[:n]
}

// ForAll makes a batch function that gives every request the same answer.
func ForAll[Out any](fetch func() (Out, error)) func([]struct{}) ([]Out, error) {
	return func(requests []struct{}) ([]Out, error) {
		out, err := fetch()
		return slices.Repeat([]Out{out}, len(requests)), err
	}
}
