package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

// ErrOutputLost means that some output is on a node that has been lost, or is damaged in every copy.
var ErrOutputLost = errors.New("output is missing")

// Streams says where a job's output goes and its input comes from.
type Streams struct {
	// Stdout and Stderr get whole lines, so that ranks do not mix. Nil discards.
	Stdout, Stderr io.Writer
	// Label, if set, returns what goes before each line of a rank of a parallel job.
	Label func(name proc.Name, stderr bool) string
	// Prompt also passes on an unfinished line once its rank falls silent.
	Prompt bool
	// Stdin goes to the rank that [RunSpec.Stdin] named.
	Stdin io.Reader
	// Replay keeps a copy of Stdin in a temporary file, which a job that may
	// restart needs in order to get all its input again.
	Replay bool
	// Rank, if set, limits the output to that process's.
	Rank *proc.Rank
	// For farms, each task's output comes whole. KeepOrder gives it in order of
	// task and not of finishing; Tag starts each line with the task's input and a
	// tab; Earlier includes tasks that were done before the farm was submitted
	// under its name or last retried.
	KeepOrder, Tag, Earlier bool
	// Progress, if set, is told of each change in the job.
	Progress func(Job)
	// Note, if set, is told of restarts.
	Note func(string)

	turn    *sync.Mutex // to write, which a job shares with those that it spawned
	spawned bool
}

// Attach copies a job's output from its beginning until the job ends, and
// returns the job. Failovers cause no gap or repeat. If the error is
// [ErrOutputLost] the job is still valid.
func (c *Client) Attach(ctx context.Context, id proc.JobID, streams Streams) (Job, error) {
	return c.copyOutput(ctx, id, streams, true)
}

// Logs copies the output that a job has produced so far.
func (c *Client) Logs(ctx context.Context, id proc.JobID, streams Streams) (Job, error) {
	return c.copyOutput(ctx, id, streams, false)
}

// follower holds a job's latest progress, for the readers of its output.
type follower struct {
	client  *Client
	id      proc.JobID
	follow  bool
	streams Streams
	latest  atomic.Pointer[api.Progress]
	moved   notify.Signal
	fail    context.CancelCauseFunc
}

func (c *Client) copyOutput(ctx context.Context, id proc.JobID, streams Streams, follow bool) (Job, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	streams.turn = cmp.Or(streams.turn, new(sync.Mutex))
	f := &follower{client: c, id: id, follow: follow, streams: streams, fail: fail}
	go func() {
		if err := c.track(ctx, id, func(p api.Progress) bool {
			if streams.Progress != nil {
				streams.Progress(p.Job)
			}
			f.latest.Store(&p)
			f.moved.Raise()
			return follow
		}); err != nil {
			fail(err)
		}
	}()
	progress, err := f.await(ctx, func(*api.Progress) bool { return true })
	if err != nil {
		return Job{}, err
	}
	if rank := streams.Rank; rank != nil && progress.Job.Total > 0 && int(*rank) >= progress.Job.Total {
		return Job{}, fault.NotFound.Errorf("job %d has no rank %d: its size is %d", id, *rank, progress.Job.Total)
	}
	if progress.Job.Kind == "farm" {
		return f.copyTasks(ctx, progress)
	}
	return f.copyFamily(ctx)
}

func (f *follower) await(ctx context.Context, ready func(*api.Progress) bool) (p *api.Progress, err error) {
	if f.moved.Until(ctx, func() bool {
		p = f.latest.Load()
		return p != nil && (!f.follow || ready(p))
	}) != nil {
		err = context.Cause(ctx)
	}
	return p, err
}

func (f *follower) copyAttempts(ctx context.Context) (Job, error) {
	input := newInputSource(f.streams)
	defer input.close()
	for attempt := 0; ; attempt++ {
		over := func(p *api.Progress) bool { return p.Job.ExitCode != nil || p.Job.Attempt > attempt }
		p, err := f.await(ctx, func(p *api.Progress) bool { return over(p) || p.Since != 0 })
		if err != nil {
			return Job{}, err
		}
		ref := keeper.PartRef{Run: fsm.RunID{Job: f.id, Attempt: attempt}}
		feeding, stopFeeding := context.WithCancel(ctx)
		if !over(p) {
			if ref.Since = p.Since; p.Stdin != nil && f.streams.Stdin != nil {
				go f.feed(feeding, input, api.Input{Input: keeper.Input{PartRef: ref}, Node: *p.Stdin})
			}
		}
		copies := f.copyParts(ctx, ref, p)
		p, err = f.await(ctx, over)
		stopFeeding()
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return Job{}, err
		}
		if p.Job.Attempt == attempt {
			return p.Job, missing(copies, p.Attempts[attempt].Outputs, f.streams.spawned || p.Job.State == fsm.Done.String())
		}
		if f.streams.Note != nil {
			f.streams.Note(fmt.Sprintf("%s; job %d starts again, as attempt %d", p.Attempts[attempt].Reason, f.id, attempt+1))
		}
	}
}

// copied is how far the copy of one node's output got, and why no further.
type copied struct {
	bytes int64
	cut   error
}

// missing excuses lost parts if their ranks may have been respawned.
func missing(copies []copied, outputs []fsm.Output, excuseLost bool) error {
	for i, c := range copies {
		switch output := outputs[i]; {
		case output.State == fsm.PartFinished && c.bytes >= output.Bytes, output.State == fsm.PartLost && excuseLost:
		case c.cut != nil:
			return fmt.Errorf("%w: %w", ErrOutputLost, c.cut)
		case output.State == fsm.PartFinished:
			return fmt.Errorf("%w: the node with vpid %d has %d of the %d bytes that it stored", ErrOutputLost, output.Node, c.bytes, output.Bytes)
		}
	}
	return nil
}

func (f *follower) copyParts(ctx context.Context, ref keeper.PartRef, p *api.Progress) []copied {
	printer := newPrinter(f.streams, f.id, p.Job.Total == 1 && !f.streams.spawned)
	outputs := p.Attempts[ref.Run.Attempt].Outputs
	copies := make([]copied, len(outputs))
	var reading sync.WaitGroup
	for i, output := range outputs {
		reading.Go(func() {
			copies[i] = f.copyPart(ctx, api.OutputQuery{PartRef: ref, Node: output.Node, Wait: f.follow}, i, printer)
		})
	}
	reading.Wait()
	if err := printer.close(); err != nil {
		f.fail(err)
	}
	return copies
}

func (f *follower) copyPart(ctx context.Context, query api.OutputQuery, part int, printer *printer) copied {
	// Once all that the part stored has come, its node is not waited for.
	ctx, complete := context.WithCancel(ctx)
	defer complete()
	var offset atomic.Int64
	whole := func(p *api.Progress) bool {
		output := p.Attempts[query.Run.Attempt].Outputs[part]
		return output.State == fsm.PartFinished && offset.Load() >= output.Bytes
	}
	go func() {
		_ = f.moved.Until(ctx, func() bool { return whole(f.latest.Load()) })
		complete()
	}()
	var decoder spool.Decoder
	pieces := readAhead{read: connect.Bind(f.client.session, api.ReadOutput), query: query, parts: len(f.latest.Load().Attempts[query.Run.Attempt].Outputs)}
	for !whole(f.latest.Load()) {
		piece, err := pieces.next(ctx)
		if errors.Is(err, fault.Evicted) {
			return copied{offset.Load(), err}
		} else if ctx.Err() != nil {
			break
		} else if err == nil {
			err = printer.print(&decoder, piece.Data)
		}
		if err != nil {
			f.fail(err)
			break
		}
		offset.Add(int64(len(piece.Data)))
		if piece.Release(); piece.End {
			break
		}
	}
	return copied{bytes: offset.Load()}
}
