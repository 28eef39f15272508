package place

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/proc"
)

func nodesWith(slots ...int) []Node {
	nodes := make([]Node, len(slots))
	for i := range nodes {
		nodes[i] = Node{Vpid: proc.Vpid(i), Slots: slots[i]}
	}
	return nodes
}

// A recordedCase is what Open MPI did with one request.
type recordedCase struct {
	Name  string
	Nodes []struct {
		Name  string
		Slots int
	}
	N             int
	MapBy         string `json:"map_by"`
	Oversubscribe bool
	Want          [][2]any // the node and local rank of each rank
	Error         bool
}

func TestRanksAgreeWithOpenMPI(t *testing.T) {
	data, err := os.ReadFile("testdata/mapping.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []recordedCase
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, tc := range cases {
		t.Run(tc.Name, tc.check)
	}
}

func (tc recordedCase) check(t *testing.T) {
	p, err := ParsePolicy(tc.MapBy)
	if err != nil {
		t.Fatal(err)
	}
	p.Oversubscribe = tc.Oversubscribe
	var names []string
	var nodes []Node
	for _, node := range tc.Nodes {
		names = append(names, node.Name)
		nodes = append(nodes, Node{Vpid: proc.Vpid(slices.Index(names, node.Name)), Slots: node.Slots})
	}
	m, err := Ranks(nodes, tc.N, p)
	if errors.Is(err, ErrCannotFit) != tc.Error {
		t.Fatalf("got error %v, want refusal = %v", err, tc.Error)
	}
	var got [][2]any
	for rank := range m.Size() {
		at, _ := m.Locate(proc.Rank(rank))
		got = append(got, [2]any{names[at.Daemon], float64(at.LocalRank)})
	}
	if !reflect.DeepEqual(got, tc.Want) {
		t.Errorf("got %v, want %v", got, tc.Want)
	}
}

func TestNodesWithoutSlots(t *testing.T) {
	for _, tc := range []struct {
		mapBy string
		n     int
		want  []proc.Vpid
	}{
		{"slot", 0, []proc.Vpid{1, 1}},
		{"slot:oversubscribe", 2, []proc.Vpid{1, 1}},
		{"slot:oversubscribe", 3, []proc.Vpid{0, 1, 1}},
		{"node:oversubscribe", 2, []proc.Vpid{1, 1}},
		{"node:oversubscribe", 3, []proc.Vpid{0, 1, 0}},
		{"ppr:2:node", 0, []proc.Vpid{1, 1}},
		{"ppr:2:node:oversubscribe", 0, []proc.Vpid{1, 1}},
		{"ppr:2:node:oversubscribe", 3, []proc.Vpid{0, 0, 1}},
		{"seq", 0, []proc.Vpid{0, 1}},
	} {
		p, _ := ParsePolicy(tc.mapBy)
		if m, err := Ranks(nodesWith(0, 2), tc.n, p); err != nil || !slices.Equal(m.Expand(), tc.want) {
			t.Errorf("%d ranks by %s: got %v, %v, want %v", tc.n, p, m.Expand(), err, tc.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	twoPerNode := Policy{By: ByPPR, PerNode: 2}
	for _, tc := range []struct {
		nodes []Node
		n     int
		p     Policy
		want  string
	}{
		{nodesWith(2, 2, 2, 2), 9, Policy{}, "cannot fit: 9 ranks need more than the 8 slots on 4 nodes; use --oversubscribe or fewer ranks"},
		{nodesWith(0), 1, Policy{By: ByNode}, "cannot fit: 1 rank needs more than the 0 slots on 1 node;"},
		{nil, 1, Policy{Oversubscribe: true}, "cannot fit: there are no nodes"},
		{nodesWith(0, 0), 0, Policy{Oversubscribe: true}, "cannot fit: there are no slots on 2 nodes"},
		{nodesWith(0), 0, twoPerNode, "cannot fit: there are no slots on 1 node"},
		{nodesWith(4, 4), 5, twoPerNode, "cannot fit: 5 ranks need more than the 4 places that ppr:2:node gives on 2 nodes"},
		{nodesWith(4, 1), 0, twoPerNode, "cannot fit: ppr:2:node puts 2 ranks on the node with vpid 1, which has 1 slot;"},
		{nodesWith(4), 2, Policy{By: BySeq}, "cannot fit: 2 ranks need more than the 1 host line"},
		{nodesWith(1), math.MaxInt, Policy{Oversubscribe: true}, "cannot fit: a job may have at most 16777216 ranks"},
		{nodesWith(math.MaxInt, math.MaxInt), 0, Policy{}, "cannot fit: a job may have at most"},
		{nodesWith(1, 1), 0, Policy{By: ByPPR, PerNode: MaxRanks}, "cannot fit: a job may have at most"},
		{nodesWith(1), -1, Policy{}, "rank count -1 is negative"},
		{nodesWith(1), 1, Policy{By: ByPPR}, `mapping "ppr:0:node": ranks per node`},
		{nodesWith(1), 1, Policy{By: 9}, `mapping "Mapper(9)": unknown mapper number 9`},
	} {
		_, err := Ranks(tc.nodes, tc.n, tc.p)
		if err == nil || !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("got error %v, want %s", err, tc.want)
		}
		if errors.Is(err, ErrCannotFit) != strings.HasPrefix(tc.want, "cannot fit") {
			t.Errorf("%v: wrongly classified", err)
		}
	}
}

func TestSlotsAreRespected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.SliceOfN(rapid.IntRange(0, 6), 1, 8).Draw(t, "slots")
		n := rapid.IntRange(1, 40).Draw(t, "n")
		p := Policy{
			By:            rapid.SampledFrom([]Mapper{BySlot, ByNode}).Draw(t, "by"),
			Oversubscribe: rapid.Bool().Draw(t, "oversubscribe"),
		}
		total := 0
		for _, s := range slots {
			total += s
		}
		nodes := nodesWith(slots...)
		m, err := Ranks(nodes, n, p)
		if (err == nil) != (n <= total || p.Oversubscribe) || err == nil && m.Size() != n {
			t.Fatalf("got %d ranks, %v", m.Size(), err)
		}
		for _, share := range m.Shares() {
			if n <= total && share.Ranks > slots[share.Daemon] {
				t.Fatalf("node %d got %d ranks", share.Daemon, share.Ranks)
			}
		}
		if !slices.Equal(nodes, nodesWith(slots...)) {
			t.Fatal("the caller's nodes were changed")
		}
	})
}

// A mapper that visited full nodes in every round would take 10^11 steps here.
func TestOneLargeNodeAmongManySmall(t *testing.T) {
	nodes := nodesWith(slices.Repeat([]int{1}, 100_000)...)
	nodes[50_000].Slots = 1_000_000
	m, err := Ranks(nodes, 0, Policy{By: ByNode})
	if got := len(m.Ranks(50_000)); got != 1_000_000 || err != nil {
		t.Errorf("the large node got %d ranks, %v", got, err)
	}
}

func BenchmarkRanksOn100000Nodes(b *testing.B) {
	nodes := nodesWith(slices.Repeat([]int{8, 16}, 50_000)...)
	for _, p := range []Policy{{By: BySlot}, {By: ByNode}, {By: ByPPR, PerNode: 8}, {By: BySeq}} {
		b.Run(p.String(), func(b *testing.B) {
			for b.Loop() {
				if _, err := Ranks(nodes, 0, p); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
