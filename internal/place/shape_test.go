package place

import (
	"fmt"
	"strings"
	"testing"
)

func TestRanksOnPartsOfNodes(t *testing.T) {
	twoSockets := Shape{Threads: 32, Cores: 16, NUMAs: 4, Packages: 2}
	nodes := []Node{{0, 32, twoSockets}, {1, 4, twoSockets}, {2, 8, Shape{}}}
	for mapBy, want := range map[string]string{
		"ppr:2:socket":      "[4 4 2]",
		"ppr:1:numa:PE=4":   "[4 4 1]",
		"slot:PE=3":         "[5 4 2]",
		"socket:PE=3":       "[4 4 2]",
		"node:PE=16":        "[1 1]",
		"ppr:2:numa":        "ppr:2:numa puts 8 ranks on the node with vpid 1, which has 4 slots",
		"ppr:2:socket:PE=5": "which has 2 slots; use --oversubscribe or fewer per node (with PE=5, a slot needs 5 cores)",
		"slot:PE=17":        "there are no slots",
	} {
		policy, err := ParsePolicy(mapBy)
		if err != nil {
			t.Fatal(err)
		}
		var offered []Node
		for _, node := range nodes {
			offered = append(offered, policy.Offer(node))
		}
		ranks, err := Ranks(offered, 0, policy)
		var shares []int
		for _, share := range ranks.Shares() {
			shares = append(shares, share.Ranks)
		}
		if got := fmt.Sprint(shares, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", mapBy, got, want)
		}
	}
}
