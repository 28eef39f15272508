package place

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/proc"
)

func TestEveryPolicyKeepsItsPromise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.SliceOfN(rapid.IntRange(0, 6), 1, 8).Draw(t, "slots")
		n := rapid.IntRange(0, 30).Draw(t, "n")
		p := Policy{By: rapid.SampledFrom([]Mapper{BySlot, ByNode, ByPPR, BySeq}).Draw(t, "by"), Oversubscribe: rapid.Bool().Draw(t, "oversubscribe")}
		if p.By == ByPPR {
			p.PerNode = rapid.IntRange(1, 4).Draw(t, "per node")
		}
		m, err := Ranks(nodesWith(slots...), n, p)
		if again, _ := Ranks(nodesWith(slots...), n, p); !reflect.DeepEqual(m, again) || err != nil && !errors.Is(err, ErrCannotFit) || err == nil && n > 0 && m.Size() != n {
			t.Fatalf("got %d ranks and %v, then %d ranks", m.Size(), err, again.Size())
		}
		counts, last := make([]int, len(slots)), proc.Vpid(0)
		for rank := range proc.Rank(m.Size()) {
			where, _ := m.Locate(rank)
			node := where.Daemon
			switch counts[node]++; {
			case where.LocalRank != counts[node]-1:
				t.Fatalf("rank %d has the local rank %d", rank, where.LocalRank)
			case p.By == BySeq && node != proc.Vpid(rank), p.By != ByNode && node < last:
				t.Fatalf("rank %d is on node %d, after node %d", rank, node, last)
			case p.By == ByNode && slices.Max(counts) > counts[node]:
				t.Fatalf("rank %d went to node %d, which had missed a round: %v", rank, node, counts)
			case p.By == ByPPR && counts[node] > p.PerNode, p.By != BySeq && !p.Oversubscribe && counts[node] > slots[node]:
				t.Fatalf("node %d has %d ranks", node, counts[node])
			}
			last = node
		}
	})
}
