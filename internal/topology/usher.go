package topology

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

// Usher seats one job's ranks on this node, in their order.
type Usher struct {
	binder *Binder
	level  place.Binding
	policy place.Policy
	seated int
	parts  []layout // for ppr, in the order in which they are filled
}

// Usher returns one for a job that binds its ranks to a level.
func (b *Binder) Usher(level place.Binding, policy place.Policy) *Usher {
	return &Usher{binder: b, level: level, policy: policy}
}

// Take returns the least used seat that the policy allows the next rank, and a
// function that gives it back. Among equals it takes the first from the offset on.
func (u *Usher) Take(offset int) (_ proc.Seat, release func(), _ error) {
	b := u.binder
	if u.level == place.Unbound {
		return b.unbound, func() {}, nil
	}
	all := b.layout()
	if len(all) == 0 {
		return proc.Seat{}, nil, fmt.Errorf("cannot bind to a %v: this host's CPUs are not known", u.level)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	domains, width := all.split(u.level), max(u.policy.Cores, 1)
	if across := u.policy.Across; across != place.Unbound {
		part := u.nextPart(all.split(across), offset)[0].domain(across)
		domains = slices.DeleteFunc(domains, func(domain layout) bool {
			return !slices.ContainsFunc(domain, func(t thread) bool { return t.domain(across) == part })
		})
	}
	if width > len(domains) {
		return proc.Seat{}, nil, fmt.Errorf("cannot bind to %d %vs where there are %d", width, u.level, len(domains))
	}
	seat := b.leastUsed(domains, width, offset).seat()
	u.seated++
	return seat, b.occupy(seat), nil
}

func (u *Usher) nextPart(parts []layout, offset int) layout {
	if u.policy.By != place.ByPPR {
		// An allocation may hold only a few cores of some package.
		large := slices.DeleteFunc(slices.Clone(parts), func(part layout) bool { return len(part.split(u.policy.CPU())) < u.policy.Cores })
		if len(large) > 0 {
			parts = large
		}
		return u.binder.byLoad(parts, offset)[0]
	}
	if u.parts == nil {
		u.parts = u.binder.byLoad(parts, offset/u.policy.PerNode)
	}
	return u.parts[u.seated/u.policy.PerNode%len(parts)]
}

// leastUsed returns n of the domains: neighbours, unless others are less used.
func (b *Binder) leastUsed(domains []layout, n, offset int) layout {
	var runs []layout
	for run := range slices.Chunk(domains[:len(domains)/n*n], n) {
		runs = append(runs, slices.Concat(run...))
	}
	best := b.byLoad(runs, offset)[0]
	start := slices.IndexFunc(domains, func(domain layout) bool { return domain[0] == best[0] })
	return slices.Concat(b.byLoad(domains, start)[:n]...)
}

// byLoad sorts a copy, with equals in order from the offset on. It is called with the lock.
func (b *Binder) byLoad(domains []layout, offset int) []layout {
	offset %= len(domains)
	sorted := slices.Concat(domains[offset:], domains[:offset])
	slices.SortStableFunc(sorted, func(x, y layout) int { return b.load(x) - b.load(y) })
	return sorted
}
