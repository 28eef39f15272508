package client

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

// Locality says what this process shares with a rank of its job.
func (r *Rank) Locality(ctx context.Context, rank proc.Rank) (proc.Locality, error) {
	if rank == r.Name.Rank {
		return r.entry.Locality(r.entry), nil
	}
	if int(rank) >= r.Size {
		return proc.Locality{}, fault.NotFound.Errorf("the job has no rank %d: its size is %d", rank, r.Size)
	}
	peer, err := r.awaitStart(ctx, rank)
	return r.entry.Locality(peer), err
}

// awaitStart waits for the news of a rank's start, which may lag behind it.
func (r *Rank) awaitStart(ctx context.Context, rank proc.Rank) (Process, error) {
	for backoff := (notify.Backoff{Max: 10 * time.Millisecond}); ; backoff.Pause(ctx, nil) {
		if peer, err := r.client.Lookup(ctx, proc.Name{Job: r.Name.Job, Rank: rank}); err != nil || peer.State != "pending" {
			return peer, err
		}
	}
}
