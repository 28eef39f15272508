package client

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
)

// Fence, called inside a rank, waits until every rank of the job has called it.
// What each wrote before is then there for all to read.
func Fence(ctx context.Context) error {
	id, node, respawns, err := ownRank()
	if err != nil {
		return err
	}
	if respawns > 0 {
		return fault.Invalid.Errorf("a respawned rank cannot enter its job's fences, which go on without it")
	}
	dir, err := clusterdir.Find("")
	if err != nil {
		return err
	}
	entry := keeper.FenceEntry{Run: id.Run, Rank: id.Rank, Token: rand.Uint64() | 1}
	// A rank outlives its daemon, however long the next takes to come; and if
	// none comes, the keeper ends the rank.
	for {
		session, err := connect.Open(ctx, dir, node)
		if err == nil {
			_, err = connect.Call(ctx, session, api.Fence, entry)
			_ = session.Close()
		}
		if contact, _ := dir.Contact(node); !errors.Is(err, fault.Unreachable) || !contact.Keeper.Alive() {
			return err
		}
	}
}
