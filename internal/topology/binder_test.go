package topology

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/muster-hpc/muster/internal/place"
)

// twoSockets has four cores of two threads, numbered as Linux does: CPU n+4 is the sibling of CPU n.
func twoSockets(allowed ...int) *Binder {
	sys := fstest.MapFS{}
	for cpu := range 8 {
		core := cpu % 4
		sys[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: fmt.Appendln(nil, core, core+4)}
		sys[fmt.Sprintf("cpu%d/topology/physical_package_id", cpu)] = &fstest.MapFile{Data: fmt.Appendln(nil, core/2)}
		sys[fmt.Sprintf("cpu%d/node%d", cpu, core/2)] = &fstest.MapFile{}
	}
	return newBinder(sys, allowed)
}

func TestTakeSpreadsWithinTheAllowedCPUs(t *testing.T) {
	b := twoSockets(0, 1, 2, 4, 5, 6, 7)
	var releases []func()
	take := func(level place.Binding, offset int, want string) {
		t.Helper()
		cpus, release, err := b.Take(level, offset)
		if got := fmt.Sprint(cpus); err != nil || got != want {
			t.Fatalf("%v: got %s (%v), want %s", level, got, err, want)
		}
		releases = append(releases, release)
	}
	take(place.ToCore, 0, "[0 4]")
	take(place.ToCore, 0, "[1 5]")
	take(place.ToPackage, 0, "[2 6 7]")
	take(place.Unbound, 0, "[]")
	releases[0]()
	take(place.ToCore, 1, "[0 4]")
	for _, release := range releases[1:] {
		release()
	}
	take(place.ToNUMA, 3, "[2 6 7]")
	take(place.ToNUMA, 3, "[0 1 4 5]")
}

func TestAHostThatSaysNothingHasOneCorePerCPU(t *testing.T) {
	b := newBinder(fstest.MapFS{}, []int{2, 3})
	for level, want := range map[place.Binding]string{place.ToCore: "[2]", place.ToNUMA: "[2 3]", place.ToPackage: "[2 3]"} {
		cpus, release, _ := b.Take(level, 0)
		if release(); fmt.Sprint(cpus) != want {
			t.Errorf("%v: got %v, want %s", level, cpus, want)
		}
	}
}
