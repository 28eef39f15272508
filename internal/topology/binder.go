// Package topology knows how a host's CPUs are grouped, and shares them out.
package topology

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/place"
)

// Binder hands out the CPUs that this process was given.
type Binder struct {
	sys     fs.FS // the kernel's directory of CPUs
	allowed []int

	mu      sync.Mutex
	domains map[place.Binding][][]int
	users   map[int]float64 // ranks per CPU, each spread over its domain
}

// NewBinder returns the Binder of this process's CPUs.
func NewBinder() *Binder {
	allowed, _ := Affinity(0) // fails only past 1,024 CPUs, and Take then says so
	return newBinder(os.DirFS("/sys/devices/system/cpu"), allowed)
}

func newBinder(sys fs.FS, allowed []int) *Binder {
	return &Binder{sys: sys, allowed: allowed, domains: map[place.Binding][][]int{}, users: map[int]float64{}}
}

// domainOf names the core, NUMA domain or package of a CPU. Where the kernel
// does not say, each CPU is a core and the host is one of the others.
func (b *Binder) domainOf(cpu int, level place.Binding) string {
	switch level {
	case place.ToCore:
		if siblings, err := fs.ReadFile(b.sys, fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)); err == nil {
			return string(siblings)
		}
	case place.ToNUMA:
		links, _ := fs.Glob(b.sys, fmt.Sprintf("cpu%d/node[0-9]*", cpu))
		_, node, _ := strings.Cut(strings.Join(links, ""), "/")
		return node
	case place.ToPackage:
		id, _ := fs.ReadFile(b.sys, fmt.Sprintf("cpu%d/topology/physical_package_id", cpu))
		return string(id)
	}
	return fmt.Sprint("cpu", cpu)
}

func (b *Binder) group(level place.Binding) (domains [][]int) {
	places := map[string]int{}
	for _, cpu := range b.allowed {
		name := b.domainOf(cpu, level)
		if _, seen := places[name]; !seen {
			places[name], domains = len(domains), append(domains, nil)
		}
		domains[places[name]] = append(domains[places[name]], cpu)
	}
	return domains
}

// Take returns the CPUs of the least used domain of a level, and a function
// that gives them back. Among equals it takes the first from the offset on.
func (b *Binder) Take(level place.Binding, offset int) (cpus []int, release func(), _ error) {
	if level == place.Unbound {
		return nil, func() {}, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.domains[level] == nil {
		b.domains[level] = b.group(level)
	}
	domains := b.domains[level]
	if len(domains) == 0 {
		return nil, nil, fmt.Errorf("cannot bind to a %v: this host's CPUs are not known", level)
	}
	offset %= len(domains)
	cpus = slices.MinFunc(slices.Concat(domains[offset:], domains[:offset]), func(x, y []int) int { return b.load(x) - b.load(y) })
	b.use(cpus, 1)
	return cpus, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.use(cpus, -1)
	}, nil
}

func (b *Binder) use(cpus []int, ranks float64) {
	for _, cpu := range cpus {
		b.users[cpu] += ranks / float64(len(cpus))
	}
}

// load is in millionths of a rank per CPU, so that rounding cannot break a tie.
func (b *Binder) load(cpus []int) int {
	total := 0.0
	for _, cpu := range cpus {
		total += b.users[cpu]
	}
	return int(total/float64(len(cpus))*1e6 + 0.5)
}
