package place

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/proc"
)

// The maps are those of Open MPI's own launcher, on three simulated nodes of this shape.
func TestRankingAndThreadsAsOpenMPI(t *testing.T) {
	for mapBy, want := range map[string]string{
		"node:rank=slot":         "0001122",
		"node:rank=core":         "0001122",
		"slot:rank=node":         "0101010",
		"ppr:3:node:rank=node":   "0120101",
		"ppr:2:socket:rank=node": "010100",
		"ppr:2:socket:rank=fill": "000011",
		"slot:PE=3:hwtcpus":      "001",
	} {
		policy, err := ParsePolicy(mapBy)
		if again, _ := ParsePolicy(policy.String()); err != nil || again != policy {
			t.Fatalf("%s is read as %v, %v, and that as %v", mapBy, policy, err, again)
		}
		var nodes []Node
		for vpid := range proc.Vpid(3) {
			nodes = append(nodes, policy.Offer(Node{vpid, 4, Shape{Threads: 8, Cores: 4, NUMAs: 1, Packages: 2}}))
		}
		ranks, err := Ranks(nodes, len(want), policy)
		got := ""
		for rank := range proc.Rank(ranks.Size()) {
			where, _ := ranks.Locate(rank)
			got += fmt.Sprint(int(where.Daemon))
		}
		if got != want {
			t.Errorf("%s: got %s, %v, want %s", mapBy, got, err, want)
		}
	}
}

func TestRankingsThatAreRefused(t *testing.T) {
	for mapBy, want := range map[string]string{
		"slot:rank=span": "--rank-by span is not implemented", "seq:rank=node": "cannot go with", "socket:rank=core": "ppr:N:package",
	} {
		if _, err := ParsePolicy(mapBy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", mapBy, err, want)
		}
	}
}
