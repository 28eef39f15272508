package client

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// Audience is who may get a value that a rank puts.
type Audience uint8

// The audiences.
const (
	Everyone Audience = iota
	ThisNode
	ThisProcess
)

func nodeKey(node, key string) string { return "on/" + node + "/" + key }

// Put stores a value under this rank. Its audience can get it after the next [Rank.Fence], if not before.
func (r *Rank) Put(ctx context.Context, audience Audience, key string, value proc.Value) error {
	if err := value.Validate(); err != nil || key == "" || audience > ThisProcess {
		return fault.Invalid.Errorf("a put needs a key, a known audience and a valid value")
	}
	if r.client != nil && audience != ThisProcess {
		stored := key
		if audience == ThisNode {
			stored = nodeKey(r.Node, key)
		}
		if _, err := r.client.PutValue(ctx, stored, value, OfProcess(r.Name)); err != nil {
			return err
		}
	}
	r.own.Store(key, proc.Value{Type: value.Type, Data: bytes.Clone(value.Data)})
	return nil
}

// Get returns what a rank has put for this one, through [Rank.Put] or PMI, or [ErrNotFound].
// A value for this node hides one for everyone.
func (r *Rank) Get(ctx context.Context, rank proc.Rank, key string) (proc.Value, error) {
	if own, ok := r.own.Load(key); ok && rank == r.Name.Rank {
		value := own.(proc.Value)
		return proc.Value{Type: value.Type, Data: bytes.Clone(value.Data)}, nil
	}
	if r.client == nil || int(rank) >= r.Size {
		return proc.Value{}, fault.NotFound.Errorf("rank %d has put no key %q", rank, key)
	}
	owner := OfProcess(proc.Name{Job: r.Name.Job, Rank: rank})
	entry, err := r.client.Get(ctx, nodeKey(r.Node, key), owner)
	if errors.Is(err, ErrNotFound) {
		entry, err = r.client.Get(ctx, key, owner)
	}
	return entry.Typed(), err
}

// Fence is the function [Fence], except that a singleton passes it at once.
func (r *Rank) Fence(ctx context.Context) error {
	if r.client == nil {
		return nil
	}
	return Fence(ctx)
}

// Losses yields each rank that the job has outlived, from the first on, until ctx
// ends. A rank comes again if it is respawned and fails again.
func (r *Rank) Losses(ctx context.Context) iter.Seq2[proc.Rank, error] {
	return func(yield func(proc.Rank, error) bool) {
		for query := (api.LossQuery{Run: r.run}); r.client != nil; {
			lost, err := connect.Call(ctx, r.client.session, api.AwaitLoss, query)
			if err != nil {
				yield(0, err)
				return
			}
			if lost == nil {
				continue
			}
			if slices.ContainsFunc(*lost, func(rank proc.Rank) bool { return !yield(rank, nil) }) {
				return
			}
			query.Seen += len(*lost)
		}
	}
}
