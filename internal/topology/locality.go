package topology

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/place"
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

// Together reports whether all the CPUs are in one core, NUMA domain or package.
func (b *Binder) Together(cpus []int, level place.Binding) bool {
	first := b.domainOf(cpus[0], level)
	return !slices.ContainsFunc(cpus[1:], func(cpu int) bool { return b.domainOf(cpu, level) != first })
}
