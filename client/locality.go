package client

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/internal/topology"
	"github.com/muster-hpc/muster/proc"
)

// Locality says what two processes share. All the CPUs that either may run on count.
type Locality struct{ Node, Package, NUMA, Core bool }

// Locality compares this process with a rank, which must still be running if it is on this node.
func (r *Rank) Locality(ctx context.Context, rank proc.Rank) (Locality, error) {
	cpus := r.CPUs
	if rank != r.Name.Rank {
		peer, err := r.awaitPeer(ctx, rank)
		if err != nil || peer.Node != r.Node {
			return Locality{}, err
		}
		if peer.State != "running" {
			return Locality{}, fault.NotFound.Errorf("rank %d has ended", rank)
		}
		theirs, err := topology.Affinity(peer.PID)
		if err != nil {
			return Locality{}, err
		}
		cpus = slices.Concat(cpus, theirs)
	}
	host := topology.NewBinder()
	return Locality{true, host.Together(cpus, place.ToPackage), host.Together(cpus, place.ToNUMA), host.Together(cpus, place.ToCore)}, nil
}

// NUMARank counts the earlier local peers that share this process's NUMA domain.
func (r *Rank) NUMARank(ctx context.Context) (n int, _ error) {
	for _, peer := range r.LocalPeers[:r.LocalRank] {
		shared, err := r.Locality(ctx, peer)
		if err != nil {
			return 0, err
		}
		if shared.NUMA {
			n++
		}
	}
	return n, nil
}

// awaitPeer waits for the news of a rank's start, which may lag behind it.
func (r *Rank) awaitPeer(ctx context.Context, rank proc.Rank) (Process, error) {
	if int(rank) >= r.Size {
		return Process{}, fault.NotFound.Errorf("the job has no rank %d: its size is %d", rank, r.Size)
	}
	for backoff := (notify.Backoff{Max: 50 * time.Millisecond}); ; backoff.Pause(ctx, nil) {
		if peer, err := r.client.Lookup(ctx, proc.Name{Job: r.Name.Job, Rank: rank}); err != nil || peer.State != "pending" {
			return peer, err
		}
	}
}
