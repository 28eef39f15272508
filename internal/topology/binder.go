// Package topology knows how a host's CPUs are grouped, and shares them out.
package topology

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/place"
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
	return newBinder(os.DirFS("/sys/devices/system/cpu"), allowed)
}

func newBinder(sys fs.FS, allowed []int) *Binder {
	return &Binder{
		unbound: proc.Seat{CPUs: proc.ListOf(allowed)}, users: map[int]float64{},
		layout: sync.OnceValue(func() layout { return readLayout(sys, allowed) }),
	}
}

// Take returns a seat in the least used domain of a level, and a function that
// gives it back. Among equals it takes the first from the offset on. Unless
// across is Unbound, it looks only in the least used domain of that level.
func (b *Binder) Take(level, across place.Binding, offset int) (_ proc.Seat, release func(), _ error) {
	if level == place.Unbound {
		return b.unbound, func() {}, nil
	}
	all := b.layout()
	if len(all) == 0 {
		return proc.Seat{}, nil, fmt.Errorf("cannot bind to a %v: this host's CPUs are not known", level)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	domains := all.split(level)
	if across != place.Unbound {
		within := b.leastUsed(all.split(across), offset)
		domains = slices.DeleteFunc(domains, func(domain layout) bool {
			return !slices.ContainsFunc(domain, func(t thread) bool { return t.domain(across) == within[0].domain(across) })
		})
	}
	seat := b.leastUsed(domains, offset).seat()
	return seat, b.occupy(seat), nil
}

// leastUsed is called with the lock.
func (b *Binder) leastUsed(domains []layout, offset int) layout {
	offset %= len(domains)
	return slices.MinFunc(slices.Concat(domains[offset:], domains[:offset]), func(x, y layout) int { return b.load(x) - b.load(y) })
}

// TakeSlot is Take for the cores that a rankfile names, however busy they are.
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
