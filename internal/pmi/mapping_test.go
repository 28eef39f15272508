package pmi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/proc"
)

func layout(size int, daemonOf func(rank int) int) []proc.Vpid {
	daemons := make([]proc.Vpid, size)
	for rank := range daemons {
		daemons[rank] = proc.Vpid(daemonOf(rank))
	}
	return daemons
}

func TestMapping(t *testing.T) {
	for want, daemons := range map[string][]proc.Vpid{
		"":                                  nil,
		"(vector,(0,1,3))":                  {7, 7, 7},
		"(vector,(0,3,2))":                  {9, 9, 2, 2, 5, 5},
		"(vector,(0,2,1))":                  {1, 0, 1, 0, 1},
		"(vector,(0,1,3),(1,2,1))":          {0, 0, 0, 1, 2},
		"(vector,(0,3,1),(0,1,1),(2,1,2))":  {0, 1, 2, 0, 2, 2},
		"(vector,(0,7812,128),(7812,1,64))": layout(1_000_000, func(rank int) int { return rank / 128 }),
		"(vector,(0,999,1))":                layout(1_000_000, func(rank int) int { return rank % 999 * 2 }),
	} {
		if got := Mapping(proc.NewMap(daemons)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMappingStopsAtTheLimitOfMPICH4(t *testing.T) {
	// Nodes of alternating size need a tuple each, and 75 just reach the limit.
	var daemons []proc.Vpid
	for node := range 74 {
		daemons = append(daemons, slices.Repeat([]proc.Vpid{proc.Vpid(node)}, 1+node%2)...)
	}
	for last, want := range map[int]int{9: 673, 10: 0} {
		got := Mapping(proc.NewMap(slices.Concat(daemons, slices.Repeat([]proc.Vpid{74}, last))))
		if len(got) != want {
			t.Errorf("with %d ranks on the last node, got %d characters, want %d", last, len(got), want)
		}
	}
}

func TestMappingRepeatsIntoTheMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		round := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 12).Draw(t, "round")
		daemons := layout(rapid.IntRange(1, 60).Draw(t, "size"), func(rank int) int { return round[rank%len(round)] })
		m := proc.NewMap(daemons)

		var pattern []int
		for text := range strings.SplitSeq(strings.TrimPrefix(Mapping(m), "(vector,("), ",(") {
			var first, nodes, each int
			if _, err := fmt.Sscanf(text, "%d,%d,%d)", &first, &nodes, &each); err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			for i := range nodes * each {
				pattern = append(pattern, first+i/each)
			}
		}
		shares := m.Shares()
		for rank, daemon := range daemons {
			if node := pattern[rank%len(pattern)]; shares[node].Daemon != daemon {
				t.Fatalf("%s puts rank %d of %v on node %d", Mapping(m), rank, daemons, node)
			}
		}
	})
}
