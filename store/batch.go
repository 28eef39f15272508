package store

import (
	"context"
	"slices"
	"sync"
)

// batcher runs one batch at a time, of all that gathered during the last. A
// lone request thus waits for no timer, and a crowd shares one round trip.
type batcher[In, Out any] struct {
	run   func([]In) ([]Out, error)
	weigh func(In) int // nil for batches of any size
	limit int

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

// do returns in's outcome from a batch that began after the call did.
func (b *batcher[In, Out]) do(ctx context.Context, in In) (Out, error) {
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

func (b *batcher[In, Out]) drain() {
	for tickets := b.take(); len(tickets) > 0; tickets = b.take() {
		ins := make([]In, len(tickets))
		for i, t := range tickets {
			ins[i] = t.in
		}
		outs, err := b.run(ins)
		for i, t := range tickets {
			if t.err = err; err == nil {
				t.out = outs[i]
			}
			close(t.done)
		}
	}
}

// take removes the next batch from the queue, dropping abandoned requests.
func (b *batcher[In, Out]) take() []*ticket[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := slices.DeleteFunc(b.queue, func(t *ticket[In, Out]) bool { return t.ctx.Err() != nil })
	n := 0
	for weight := 0; n < len(queue); n++ {
		if b.weigh != nil {
			if weight += b.weigh(queue[n].in); weight > b.limit && n > 0 {
				break
			}
		}
	}
	b.queue, b.running = slices.Clone(queue[n:]), n > 0
	return queue[:n]
}

// forAll makes a batch function that gives every request the same answer.
func forAll[Out any](fetch func() (Out, error)) func([]struct{}) ([]Out, error) {
	return func(requests []struct{}) ([]Out, error) {
		out, err := fetch()
		return slices.Repeat([]Out{out}, len(requests)), err
	}
}
