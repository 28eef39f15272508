package transport

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
)

// Memory that was repaid too soon would show another call's bytes.
func TestBorrowedCargoIsRelayedWhole(t *testing.T) {
	stock := noise(2 * len(loan{}))
	of := func(size int) []byte { return stock[len(stock)-size:] }
	link := func(serve func(context.Context, int) (parcel, error)) *Conn {
		var mux Mux
		fetch.Handle(&mux, serve)
		near, far := net.Pipe()
		callee := NewConn(far, &mux, 0)
		t.Cleanup(func() { _ = callee.Close() })
		return NewConn(near, nil, 0)
	}
	source := link(func(_ context.Context, size int) (p parcel, _ error) {
		p.Size = copy(p.Borrow(size), of(size))
		return p, nil
	})
	relay := link(func(ctx context.Context, size int) (parcel, error) { return fetch.Call(ctx, source, size) })

	ctx := testContext(t)
	var callers sync.WaitGroup
	for _, most := range []int{coalesceSize, len(loan{}) / 4, len(loan{}) / 2, len(loan{}) - 10, len(loan{}) + 10} {
		callers.Go(func() {
			for size := most - 30; size < most; size++ {
				got, err := fetch.Call(ctx, relay, size)
				if err != nil || got.Size != size || !bytes.Equal(got.Data, of(size)) || most == len(loan{})/2 && got.loan == nil {
					t.Errorf("%d bytes: got %d, or others, or not on loan: %v", size, len(got.Data), err)
				}
				got.Release()
			}
		})
	}
	callers.Wait()
}
