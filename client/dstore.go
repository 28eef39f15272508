package client

import (
	"cmp"
	"context"
	"iter"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// Entry is a key with its value, or in a watch a change to one.
type Entry struct {
	Key   string
	Type  proc.Type
	Value []byte
	// Revision numbers the key's last write among all of the cluster's, from 1.
	Revision uint64
	// Deleted is set in a watch when the change removed the key.
	Deleted bool
}

// Typed returns the value with its type, for [proc.As].
func (e Entry) Typed() proc.Value { return proc.Value{Type: e.Type, Data: e.Value} }

func entryOf(item fsm.Item) Entry {
	return Entry{Key: item.Key, Type: item.Value.Type, Value: item.Value.Data, Revision: item.Revision, Deleted: item.Deleted}
}

// Option adjusts a dstore call. Keys belong to the cluster unless one says otherwise.
type Option func(*options)

type options struct {
	scope      fsm.Scope
	stale      bool
	ifRevision *uint64
}

func collect(opts []Option) (o options) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Stale reads the daemon's own copy, which needs no head but may be behind.
func Stale() Option { return func(o *options) { o.stale = true } }

// IfRevision makes a write fail with [ErrConflict] unless the key is at that
// revision, or for 0 does not exist.
func IfRevision(revision uint64) Option { return func(o *options) { o.ifRevision = &revision } }

// OfJob uses a job's keys.
func OfJob(id proc.JobID) Option {
	return func(o *options) { o.scope = fsm.Scope{Kind: fsm.JobScope, ID: uint32(id)} }
}

// OfProcess uses a process's keys, which include those that it put through PMI.
// With the wildcard rank it is [OfJob].
func OfProcess(name proc.Name) Option {
	if name.Rank == proc.RankWildcard {
		return OfJob(name.Job)
	}
	return func(o *options) { o.scope = fsm.Scope{Kind: fsm.ProcessScope, ID: uint32(name.Job), Rank: name.Rank} }
}

// OfNode uses a node's keys.
func OfNode(vpid proc.Vpid) Option {
	return func(o *options) { o.scope = fsm.Scope{Kind: fsm.NodeScope, ID: uint32(vpid)} }
}

func target(key string, opts []Option) fsm.Target {
	o := collect(opts)
	return fsm.Target{Scope: o.scope, Key: key, IfRevision: o.ifRevision}
}

// Put stores bytes under a key and returns the write's revision.
func (c *Client) Put(ctx context.Context, key string, value []byte, opts ...Option) (uint64, error) {
	return c.PutValue(ctx, key, proc.ValueOf(value), opts...)
}

// PutValue is Put for a typed value, as made by [proc.ValueOf].
func (c *Client) PutValue(ctx context.Context, key string, value proc.Value, opts ...Option) (uint64, error) {
	op := fsm.Put{Target: target(key, opts), Value: value}
	if err := cmp.Or(op.Check(), value.Validate()); err != nil {
		return 0, fault.Invalid.Errorf("%v", err)
	}
	result, err := c.session.Commit(ctx, &op)
	return result.Revision, err
}

// Delete removes a key and returns the write's revision.
func (c *Client) Delete(ctx context.Context, key string, opts ...Option) (uint64, error) {
	result, err := c.session.Commit(ctx, &fsm.Delete{Target: target(key, opts)})
	return result.Revision, err
}

// Get reads a key. The read is linearizable unless it is [Stale].
func (c *Client) Get(ctx context.Context, key string, opts ...Option) (Entry, error) {
	o, method := collect(opts), api.Get
	if o.stale {
		method = api.Peek
	}
	stored, err := connect.Call(ctx, c.session, method, api.KeyQuery{Scope: o.scope, Key: key})
	if err != nil {
		return Entry{}, err
	}
	return entryOf(stored.Item(key)), nil
}

// List yields in order the entries whose keys have a prefix. A long list is
// read in pages, so it may show writes that were made while it was read.
func (c *Client) List(ctx context.Context, prefix string, opts ...Option) iter.Seq2[Entry, error] {
	o := collect(opts)
	items := paged(ctx, c, api.List, api.KeyQuery{Scope: o.scope, Key: prefix, Stale: o.stale},
		func(q *api.KeyQuery, page api.Page[fsm.Item]) { q.From = page.Items[len(page.Items)-1].Key + "\x00" })
	return func(yield func(Entry, error) bool) {
		items(func(item fsm.Item, err error) bool { return yield(entryOf(item), err) })
	}
}

// Revision returns the revision of the cluster's latest write, to watch from.
// It fails if the options name a job, process or node that does not exist.
func (c *Client) Revision(ctx context.Context, opts ...Option) (uint64, error) {
	changes, err := connect.Call(ctx, c.session, api.Watch, api.WatchQuery{Scope: collect(opts).scope})
	return changes.Next, err
}

// Watch yields each change after a revision to keys with a prefix, in order and
// once, across any failover. It ends with an error: ctx's, [ErrCompacted], or
// that of a dead cluster.
func (c *Client) Watch(ctx context.Context, prefix string, after uint64, opts ...Option) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for query := (api.WatchQuery{Scope: collect(opts).scope, Prefix: prefix, After: new(after)}); ; {
			changes, err := connect.Call(ctx, c.session, api.Watch, query)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, item := range changes.Items {
				if !yield(entryOf(item), nil) {
					return
				}
			}
			query.After = &changes.Next
		}
	}
}
