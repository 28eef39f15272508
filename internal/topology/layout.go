package topology

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

// Affinity returns the CPUs that a process may run on; 0 is this one.
func Affinity(pid int) (cpus []int, _ error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(pid, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

var sysCPUs = os.DirFS("/sys/devices/system/cpu")

// Shape counts the parts of this host that this process may use.
var Shape = sync.OnceValue(func() place.Shape {
	allowed, _ := Affinity(0) // the zero Shape stands for one that is not known
	return readLayout(sysCPUs, allowed).shape()
})

// thread is one CPU, and the domains that it is in.
type thread struct{ cpu, core, numa, pkg int }

func (t thread) domain(level place.Binding) int {
	switch level {
	case place.ToCore:
		return t.core
	case place.ToNUMA:
		return t.numa
	case place.ToPackage:
		return t.pkg
	}
	return t.cpu
}

// layout is some CPUs in hwloc's logical order: by package, NUMA domain and core.
type layout []thread

// readLayout numbers the cores from 0. Where the kernel does not say, each CPU
// is a core, and the host is one NUMA domain and one package.
func readLayout(sys fs.FS, cpus []int) (l layout) {
	read := func(cpu int, name string) []int {
		text, _ := fs.ReadFile(sys, fmt.Sprintf("cpu%d/topology/%s", cpu, name))
		return proc.NumberList(strings.TrimSpace(string(text))).Numbers()
	}
	for _, cpu := range cpus {
		t := thread{cpu: cpu, core: append(read(cpu, "thread_siblings_list"), cpu)[0], pkg: append(read(cpu, "physical_package_id"), 0)[0]}
		if links, _ := fs.Glob(sys, fmt.Sprintf("cpu%d/node[0-9]*", cpu)); len(links) > 0 {
			t.numa, _ = strconv.Atoi(strings.TrimPrefix(path.Base(links[0]), "node"))
		}
		l = append(l, t)
	}
	slices.SortStableFunc(l, func(a, b thread) int { return cmp.Or(a.pkg-b.pkg, a.numa-b.numa, a.core-b.core) })
	numbers := map[int]int{} // of cores, by their first CPU
	for i, t := range l {
		if _, seen := numbers[t.core]; !seen {
			numbers[t.core] = len(numbers)
		}
		l[i].core = numbers[t.core]
	}
	return l
}

// split returns the domains of a level, in order.
func (l layout) split(level place.Binding) (domains []layout) {
	places := map[int]int{}
	for _, t := range l {
		if _, seen := places[t.domain(level)]; !seen {
			places[t.domain(level)], domains = len(domains), append(domains, nil)
		}
		i := places[t.domain(level)]
		domains[i] = append(domains[i], t)
	}
	return domains
}

func (l layout) shape() place.Shape {
	return place.Shape{Threads: len(l), Cores: len(l.split(place.ToCore)), NUMAs: len(l.split(place.ToNUMA)), Packages: len(l.split(place.ToPackage))}
}

func (l layout) seat() proc.Seat {
	list := func(level place.Binding) proc.NumberList {
		numbers := make([]int, len(l))
		for i, t := range l {
			numbers[i] = t.domain(level)
		}
		return proc.ListOf(numbers)
	}
	return proc.Seat{CPUs: list(place.ToThread), Cores: list(place.ToCore), NUMAs: list(place.ToNUMA), Packages: list(place.ToPackage)}
}

// pick returns the CPUs that a rankfile's slot names: cores as in 0-1,4, or
// PACKAGE:CORES as in 0:1,2;1:*, where cores count from 0 in each package.
func (l layout) pick(slot string) (picked layout, _ error) {
	for group := range strings.SplitSeq(slot, ";") {
		within := []layout{l}
		for cores := range strings.SplitSeq(group, ",") {
			if packages, rest, ok := strings.Cut(cores, ":"); ok {
				var err error
				if within, err = l.numbered(place.ToPackage, packages); err != nil {
					return nil, err
				}
				cores = rest
			}
			for _, domain := range within {
				found, err := domain.numbered(place.ToCore, cores)
				if err != nil {
					return nil, err
				}
				picked = append(picked, slices.Concat(found...)...)
			}
		}
	}
	return picked, nil
}

// numbered returns the domains of a level that a number, a range or * names.
func (l layout) numbered(level place.Binding, span string) ([]layout, error) {
	domains := l.split(level)
	if span == "*" && len(domains) > 0 {
		return domains, nil
	}
	numbers := proc.NumberList(span).Numbers()
	if len(numbers) == 0 || numbers[len(numbers)-1] >= len(domains) {
		return nil, fmt.Errorf("there is no %v %s among the %d that can be used", level, span, len(domains))
	}
	return domains[numbers[0]:][:len(numbers)], nil
}
