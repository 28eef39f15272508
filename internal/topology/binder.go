// Package topology knows how a host's CPUs are grouped, and shares them out.
package topology

import (
	"fmt"
	"io/fs"
	"sync"

	"github.com/muster-hpc/muster/proc"
)

// Binder hands out the CPUs that this process was given.
type Binder struct {
	unbound proc.Seat
	layout  func() layout // read when a rank is first bound

	mu    sync.Mutex
	users map[int]float64 // ranks per CPU, each spread over its seat
}

// NewBinder returns the Binder of this process's CPUs.
func NewBinder() *Binder {
	allowed, _ := Affinity(0) // fails only past 1,024 CPUs, and Take then says so
	return newBinder(sysCPUs, allowed)
}

func newBinder(sys fs.FS, allowed []int) *Binder {
	return &Binder{
		unbound: proc.Seat{CPUs: proc.ListOf(allowed)}, users: map[int]float64{},
		layout: sync.OnceValue(func() layout { return readLayout(sys, allowed) }),
	}
}

// TakeSlot returns a seat on the cores that a rankfile names, however busy they
// are, and a function that gives it back.
func (b *Binder) TakeSlot(slot string) (_ proc.Seat, release func(), _ error) {
	picked, err := b.layout().pick(slot)
	if err != nil {
		return proc.Seat{}, nil, fmt.Errorf("cannot bind to slot=%s: %w", slot, err)
	}
	seat := picked.seat()
	b.mu.Lock()
	defer b.mu.Unlock()
	return seat, b.occupy(seat), nil
}

// occupy is called with the lock. Only the first call of release counts.
func (b *Binder) occupy(seat proc.Seat) (release func()) {
	cpus := seat.CPUs.Numbers()
	add := func(ranks float64) {
		for _, cpu := range cpus {
			b.users[cpu] += ranks / float64(len(cpus))
		}
	}
	add(1)
	return sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		add(-1)
	})
}

// load is in millionths of a rank per CPU, so that rounding cannot break a tie.
func (b *Binder) load(domain layout) int {
	total := 0.0
	for _, t := range domain {
		total += b.users[t.cpu]
	}
	return int(total/float64(len(domain))*1e6 + 0.5)
}
