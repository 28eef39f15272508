package topology

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/muster-hpc/muster/internal/place"
)

// twoSockets has four cores of two threads, numbered as Linux does: CPU n+4 is the sibling of CPU n.
func twoSockets(allowed ...int) *Binder {
	sys := fstest.MapFS{}
	for cpu := range 8 {
		core := cpu % 4
		sys[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d\n", core, core+4)}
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
		seat, release, err := b.Usher(level, place.Policy{}).Take(offset)
		if got := fmt.Sprint(seat.CPUs.Numbers()); err != nil || got != want {
			t.Fatalf("%v: got %s (%v), want %s", level, got, err, want)
		}
		releases = append(releases, release)
	}
	take(place.ToCore, 0, "[0 4]")
	take(place.ToCore, 0, "[1 5]")
	take(place.ToPackage, 0, "[2 6 7]")
	take(place.Unbound, 0, "[0 1 2 4 5 6 7]")
	releases[0]()
	take(place.ToCore, 1, "[0 4]")
	for _, release := range releases[1:] {
		release()
	}
	take(place.ToNUMA, 3, "[2 6 7]")
	take(place.ToNUMA, 3, "[0 1 4 5]")
}

func TestUsherFollowsThePolicy(t *testing.T) {
	for _, test := range []struct{ mapBy, bindTo, busy, want string }{
		{"socket", "core", "", "0 2 1 3 0"},
		{"socket", "", "", "0-1 2-3 0-1"},
		{"ppr:2:socket", "core", "", "0 1 2 3"},
		{"ppr:2:socket", "", "", "0-1 0-1 2-3 2-3"},
		{"ppr:1:socket", "", "0-1", "2-3 0-1"},
		{"ppr:1:socket:PE=2", "", "", "0-1 2-3"},
		{"slot:PE=2:hwtcpus", "", "", "0 1 2 3"},
		{"ppr:1:socket:PE=4:hwtcpus", "", "", "0-1 2-3"},
		{"slot:PE=3", "", "", "0-2"},
		{"slot:PE=2", "", "1", "2-3"},
		{"slot:PE=2", "", "0,2", "1,3"},
	} {
		b := twoSockets(0, 1, 2, 3, 4, 5, 6, 7)
		if _, _, err := b.TakeSlot(test.busy); err != nil && test.busy != "" {
			t.Fatal(err)
		}
		policy, _ := place.ParsePolicy(test.mapBy)
		level, _ := policy.Binding(test.bindTo)
		usher := b.Usher(level, policy)
		for rank, want := range strings.Fields(test.want) {
			if seat, _, err := usher.Take(0); string(seat.Cores) != want {
				t.Errorf("%+v: rank %d got %+v (%v)", test, rank, seat, err)
			}
		}
	}
}

func TestARankCannotHaveMoreCoresThanItsPackage(t *testing.T) {
	b := twoSockets(0, 1, 2, 3, 4, 5, 6, 7)
	if shape := b.layout().shape(); shape != (place.Shape{Threads: 8, Cores: 4, NUMAs: 2, Packages: 2}) {
		t.Errorf("got %+v", shape)
	}
	if seat, _, err := b.Usher(place.ToCore, place.Policy{Across: place.ToPackage, Cores: 3}).Take(0); err == nil {
		t.Errorf("got %+v", seat)
	}
	uneven := twoSockets(0, 2, 3)
	if seat, _, err := uneven.Usher(place.ToCore, place.Policy{Across: place.ToPackage, Cores: 2}).Take(0); seat.CPUs != "2-3" {
		t.Errorf("got %+v (%v), want the package that has two cores", seat, err)
	}
}

func TestAHostThatSaysNothingHasOneCorePerCPU(t *testing.T) {
	b := newBinder(fstest.MapFS{}, []int{2, 3})
	for level, want := range map[place.Binding]string{place.ToCore: "2", place.ToNUMA: "2-3", place.ToPackage: "2-3"} {
		seat, release, _ := b.Usher(level, place.Policy{}).Take(0)
		if release(); string(seat.CPUs) != want {
			t.Errorf("%v: got %v, want %s", level, seat.CPUs, want)
		}
	}
}

func TestSlotsCountWithinTheAllowedCPUs(t *testing.T) {
	b := twoSockets(1, 2, 3, 5, 6, 7)
	for slot, want := range map[string]string{
		"0":        "cpus 1,5 cores 0 numas 0 packages 0",
		"0,2":      "cpus 1,3,5,7 cores 0,2 numas 0-1 packages 0-1",
		"1:0,1":    "cpus 2-3,6-7 cores 1-2 numas 1 packages 1",
		"0:*;1:1":  "cpus 1,3,5,7 cores 0,2 numas 0-1 packages 0-1",
		"*:0":      "cpus 1-2,5-6 cores 0-1 numas 0-1 packages 0-1",
		"1-3":      "no core 1-3 among the 3",
		"0:1":      "no core 1 among the 1",
		"2:0":      "no package 2 among the 2",
		"99999999": "no core 99999999",
	} {
		s, _, err := b.TakeSlot(slot)
		if got := fmt.Sprint("cpus ", s.CPUs, " cores ", s.Cores, " numas ", s.NUMAs, " packages ", s.Packages, " ", err); !strings.Contains(got, want) {
			t.Errorf("slot=%s: got %s, want %s", slot, got, want)
		}
	}
}

func TestCoresCountByPackageWhereCPUsAlternate(t *testing.T) {
	sys := fstest.MapFS{}
	for cpu := range 4 {
		sys[fmt.Sprintf("cpu%d/topology/physical_package_id", cpu)] = &fstest.MapFile{Data: fmt.Appendln(nil, cpu%2)}
	}
	b := newBinder(sys, []int{0, 1, 2, 3})
	for core, cpu := range []string{"0", "2", "1", "3"} {
		if seat, _, _ := b.Usher(place.ToCore, place.Policy{}).Take(0); string(seat.CPUs) != cpu || string(seat.Cores) != fmt.Sprint(core) {
			t.Errorf("core %d: got %+v, want CPU %s", core, seat, cpu)
		}
	}
}
