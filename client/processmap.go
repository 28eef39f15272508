package client

import (
	"context"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/proc"
)

// ProcessMap answers lookups in memory, for one attempt at a parallel job.
type ProcessMap struct {
	Attempt int
	ranks   proc.Map
	nodes   []*Node // by vpid
}

// ProcessMap fetches the map of a job that has started. It is small however many ranks there are.
func (c *Client) ProcessMap(ctx context.Context, id proc.JobID) (*ProcessMap, error) {
	fetched, err := connect.Call(ctx, c.session, api.GetMap, id)
	if err != nil {
		return nil, err
	}
	m := &ProcessMap{Attempt: fetched.Attempt, ranks: fetched.Map, nodes: make([]*Node, fetched.Nodes[len(fetched.Nodes)-1].Vpid+1)}
	for i, node := range fetched.Nodes {
		m.nodes[node.Vpid] = &fetched.Nodes[i]
	}
	return m, nil
}

// Size returns the number of ranks.
func (m *ProcessMap) Size() int { return m.ranks.Size() }

// Locate returns a rank's node and its local rank there, or nil if there is no such rank. It allocates nothing.
func (m *ProcessMap) Locate(rank proc.Rank) (node *Node, localRank int) {
	where, ok := m.ranks.Locate(rank)
	if !ok {
		return nil, 0
	}
	return m.nodes[where.Daemon], where.LocalRank
}
