package client

import (
	"context"
	"iter"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// These answers have the fields that the command prints with --json. With no
// head in reach they come from the daemon's own copy, with Stale set.
type (
	// Status describes the cluster.
	Status = api.Status
	// Node is an entry of the node map.
	Node = api.Node
	// Job describes a job.
	Job = api.Job
	// Process is an entry of a job's process map.
	Process = api.Process
	// Event is a line of the cluster's history.
	Event = api.Event
	// Filter narrows a list to some States, or to one Node.
	Filter = api.Filter
)

// Status describes the cluster.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return connect.Call(ctx, c.session, api.GetStatus, transport.None{})
}

// Nodes returns the node map, in order of vpid.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	return connect.Call(ctx, c.session, api.Nodes, transport.None{})
}

// Node finds a node by its name, an alias, or the first label of either.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return Node{}, err
	}
	return fsm.Resolve(name, nodes, func(n Node) (string, []string) { return n.Name, n.Aliases })
}

// NodeUpdate is a change to a node's entry. Nil fields stay as they are.
type NodeUpdate struct {
	Aliases     []string
	Slots, CPUs *int
}

// UpdateNode has a daemon change its own entry, until its node is restarted.
// Choose the daemon with [Config.Via].
func (c *Client) UpdateNode(ctx context.Context, update NodeUpdate) error {
	_, err := connect.Call(ctx, c.session, api.UpdateNode, fsm.UpdateNode{Aliases: update.Aliases, Slots: update.Slots, CPUs: update.CPUs})
	return err
}

// Job describes one job.
func (c *Client) Job(ctx context.Context, id proc.JobID) (Job, error) {
	return only(connect.Call(ctx, c.session, api.Jobs, api.JobQuery{From: id, Only: true}))
}

// Jobs yields every job, oldest first.
func (c *Client) Jobs(ctx context.Context) iter.Seq2[Job, error] { return c.JobsWhere(ctx, Filter{}) }

// JobsWhere is Jobs for those that pass a filter. A farm is on a node only while it runs.
func (c *Client) JobsWhere(ctx context.Context, filter Filter) iter.Seq2[Job, error] {
	return paged(ctx, c, api.Jobs, api.JobQuery{Filter: filter}, func(q *api.JobQuery, page api.Page[Job]) { q.From = proc.JobID(page.Next) })
}

// Lookup says where a process is and how it is doing.
func (c *Client) Lookup(ctx context.Context, name proc.Name) (Process, error) {
	return only(connect.Call(ctx, c.session, api.Processes, api.ProcessQuery{From: name, Only: true}))
}

// Processes yields a job's processes, in order of rank.
func (c *Client) Processes(ctx context.Context, id proc.JobID) iter.Seq2[Process, error] {
	return c.ProcessesWhere(ctx, id, Filter{})
}

// ProcessesWhere is Processes for those that pass a filter.
func (c *Client) ProcessesWhere(ctx context.Context, id proc.JobID, filter Filter) iter.Seq2[Process, error] {
	return paged(ctx, c, api.Processes, api.ProcessQuery{From: proc.Name{Job: id}, Filter: filter},
		func(q *api.ProcessQuery, page api.Page[Process]) { q.From.Rank = proc.Rank(page.Next) })
}

// Events yields the events after an id, of the last ten thousand. With follow it
// goes on, across failovers, until ctx ends. A gap in the ids shows what was no longer kept.
func (c *Client) Events(ctx context.Context, after uint64, follow bool) iter.Seq2[Event, error] {
	return pages(ctx, c, api.Events, api.EventQuery{From: after + 1}, func(q *api.EventQuery, page api.Page[Event]) bool {
		q.From, q.Wait = page.Next, follow
		return page.More || follow
	})
}

func only[T any](page api.Page[T], err error) (item T, _ error) {
	if err != nil {
		return item, err
	}
	if len(page.Items) == 0 { // a task's own job is in no list
		return item, fault.NotFound.Errorf("not found")
	}
	return page.Items[0], nil
}

// paged yields a list that comes a page at a time; after an error it ends.
func paged[Query, T any](ctx context.Context, c *Client, method transport.Method[Query, api.Page[T]], first Query, advance func(*Query, api.Page[T])) iter.Seq2[T, error] {
	return pages(ctx, c, method, first, func(q *Query, page api.Page[T]) bool {
		if page.More {
			advance(q, page)
		}
		return page.More
	})
}

// pages is paged for a list whose end is for next to say.
func pages[Query, T any](ctx context.Context, c *Client, method transport.Method[Query, api.Page[T]], first Query, next func(*Query, api.Page[T]) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		// The next page is on its way while the caller works through this one.
		fetched := make(chan []T)
		var err error
		go func() {
			defer close(fetched)
			for query, more := first, true; more; {
				var page api.Page[T]
				if page, err = connect.Call(ctx, c.session, method, query); err != nil {
					return
				}
				more = next(&query, page)
				select {
				case fetched <- page.Items:
				case <-ctx.Done():
					err = ctx.Err()
					return
				}
			}
		}()
		for items := range fetched {
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}

// Drain stops a node getting new work. With force, what it runs is stopped too:
// tasks run again elsewhere, and parallel jobs fail or restart as on its loss.
func (c *Client) Drain(ctx context.Context, name string, force bool) error {
	if force {
		return c.setDrainage(ctx, name, fsm.Evicting)
	}
	return c.setDrainage(ctx, name, fsm.Draining)
}

// Resume undoes Drain.
func (c *Client) Resume(ctx context.Context, name string) error {
	return c.setDrainage(ctx, name, fsm.Undrained)
}

func (c *Client) setDrainage(ctx context.Context, name string, drainage fsm.Drainage) error {
	node, err := c.Node(ctx, name)
	if err == nil {
		_, err = c.session.Commit(ctx, &fsm.Drain{Node: node.Vpid, Drainage: drainage})
	}
	return err
}

// AwaitDrained waits until a node runs nothing, and others hold its output.
func (c *Client) AwaitDrained(ctx context.Context, name string) error {
	node, err := c.Node(ctx, name)
	for empty := false; err == nil && !empty; {
		empty, err = connect.Call(ctx, c.session, api.AwaitEmpty, node.Vpid)
	}
	return err
}
