package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	copyPiece = 1 << 20
	// pieceTime bounds one call, so that a frozen node is passed over.
	pieceTime = 4 * time.Second
)

type segmentPiece struct {
	Segment fsm.SegmentID
	Offset  int64
	Data    wire.Borrowed
	Last    bool
}

const (
	// methodStore returns the length of the callee's copy.
	methodStore   transport.Method[segmentPiece, int64]               = "store"
	methodReadOwn transport.Method[api.SegmentQuery, transport.Cargo] = "ownsegment"
	// methodSkip is spool.Dir.Skip, for the callee's copy.
	methodSkip transport.Method[api.SegmentQuery, int64] = "skipdamage"
)

// custody keeps tasks' output on two nodes.
type custody struct {
	reader
	endpoint *transport.Endpoint
	spool    spool.Dir
	log      *slog.Logger
}

func (c *custody) register(mux *transport.Mux) {
	methodStore.Handle(mux, func(_ context.Context, p segmentPiece) (int64, error) {
		size, err := c.spool.Store(p.Segment, p.Offset, p.Data, p.Last)
		if err != nil {
			err = fmt.Errorf("%w (on %s)", err, c.name)
		}
		return size, err
	})
	methodReadOwn.Handle(mux, c.readOwn)
	methodSkip.Handle(mux, func(_ context.Context, q api.SegmentQuery) (int64, error) {
		return c.spool.Skip(q.Segment, q.Offset), nil
	})
	api.ReadSegment.Handle(mux, c.read)
}

// secure puts the output of the tasks in news on disk, here and on another
// node, and notes that in the news. Tasks whose output no disk will take fail.
// An error means that no other node could be reached, for now.
func (c *custody) secure(ctx context.Context, news []fsm.News) error {
	ends := map[fsm.SegmentID]int64{}
	eachOutput(news, func(_ *fsm.TaskNews, e *fsm.Effort) {
		ends[e.Output.Segment] = max(ends[e.Output.Segment], e.Output.End())
	})
	for id, size := range ends {
		synced := make(chan error, 1)
		go func() {
			_, err := c.spool.Store(id, 0, nil, true)
			synced <- err
		}()
		holder, err := c.copyOut(ctx, id, size, false)
		if syncErr := <-synced; errors.Is(err, fault.Unreachable) {
			return err
		} else if syncErr != nil {
			err = fmt.Errorf("%w (on %s)", syncErr, c.name)
		}
		segment := fsm.Segment{ID: id, Size: size, Holders: slices.Compact([]proc.MemberID{c.member, cmp.Or(holder, c.member)})}
		eachOutput(news, func(tasks *fsm.TaskNews, e *fsm.Effort) {
			switch {
			case e.Output.Segment != id:
			case err != nil:
				if tasks.StoreError, e.Output = err.Error(), (fsm.Extent{}); e.Ending != fsm.Interrupted {
					e.Ending = fsm.Unstored
				}
			case len(tasks.Stored) == 0 || tasks.Stored[len(tasks.Stored)-1].ID != id:
				tasks.Stored = append(tasks.Stored, segment)
			}
		})
	}
	return nil
}

func eachOutput(news []fsm.News, visit func(*fsm.TaskNews, *fsm.Effort)) {
	for _, n := range news {
		for i := 0; n.Tasks != nil && i < len(n.Tasks.Ended); i++ {
			if effort := &n.Tasks.Ended[i].Effort; effort.Output.Size() > 0 {
				visit(n.Tasks, effort)
			}
		}
	}
}

// copyOut brings another node's copy of a segment up to size, and returns that
// node, or none if this is the only one. It prefers a node that has a copy,
// unless a further one is wanted. The error is fault.Unreachable if waiting may help.
func (c *custody) copyOut(ctx context.Context, id fsm.SegmentID, size int64, further bool) (proc.MemberID, error) {
	var segment fsm.Segment
	var others []proc.MemberID
	var err error
	c.store.View(func(state *fsm.State) {
		segment, _ = state.Segment(id)
		var silent bool
		if others, silent = c.keepers(state); silent {
			err = fault.Unreachable
		}
	})
	holds := func(member proc.MemberID) bool { return slices.Contains(segment.Holders, member) }
	order := slices.DeleteFunc(slices.Clone(others), holds)
	if !further {
		order = append(slices.DeleteFunc(others, func(m proc.MemberID) bool { return !holds(m) }), order...)
	}
	for _, member := range order {
		var from int64
		if holds(member) {
			from = min(segment.Size, size)
		}
		pushErr := c.push(ctx, member, id, from, size)
		if pushErr == nil {
			return member, nil
		} else if source, ok := errors.AsType[unreadable](pushErr); ok {
			return "", source.error
		}
		if !errors.Is(err, fault.Unreachable) {
			err = pushErr
		}
	}
	return "", err
}

// keepers lists the other nodes that could take a copy: the next in order of
// vpid first, which spreads the load, and those being drained or with a bad disk last. silent is
// set if there is also one that is only suspect.
func (c *custody) keepers(state *fsm.State) (members []proc.MemberID, silent bool) {
	var before, draining []proc.MemberID
	for node := range state.Nodes() {
		switch {
		case node.Member == c.member:
			before, members = members, nil
		case node.State == fsm.Up && node.Available() && node.Trouble == "":
			members = append(members, node.Member)
		case node.State == fsm.Up:
			draining = append(draining, node.Member)
		case node.State == fsm.Suspect:
			silent = true
		}
	}
	return slices.Concat(members, before, draining), silent
}

// unreadable is an error in getting what was to be copied, so no other taker would fare better.
type unreadable struct{ error }

func (c *custody) push(ctx context.Context, to proc.MemberID, id fsm.SegmentID, offset, size int64) error {
	for {
		data, err := c.nextPiece(ctx, api.SegmentQuery{Segment: id, Offset: offset, Size: min(size-offset, copyPiece)})
		if err != nil {
			return unreadable{err}
		}
		piece := segmentPiece{id, offset, data, offset+int64(len(data)) == size}
		has, err := askBriefly(ctx, c.endpoint, methodStore, to, piece)
		switch {
		case err != nil:
			return err
		case has < offset: // it has lost its copy
			offset = 0
		case piece.Last:
			return nil
		default:
			offset += int64(len(data))
		}
	}
}

// nextPiece returns the start of a query, for a copy. What no holder has sound goes
// as it is, for the sake of the output around it; it fails its checksum there too.
func (c *custody) nextPiece(ctx context.Context, q api.SegmentQuery) ([]byte, error) {
	if q.Size == 0 {
		return nil, nil
	}
	sources := slices.Compact(slices.Insert(c.sources(q.Segment), 0, c.member))
	data, err := c.fetch(ctx, q, sources)
	if !errors.Is(err, fault.Damaged) {
		return data, err
	}
	for _, member := range sources { // only as far as the next frame that one of them has sound
		skip, err := askBriefly(ctx, c.endpoint, methodSkip, member, q)
		if err != nil {
			return nil, err
		}
		q.Size = min(q.Size, skip)
	}
	return c.readUnchecked(ctx, q)
}

func askBriefly[Request, Reply any](ctx context.Context, e *transport.Endpoint, method transport.Method[Request, Reply], member proc.MemberID, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, pieceTime)
	defer cancel()
	reply, err := method.Ask(ctx, e, member, request)
	if err != nil && ctx.Err() != nil {
		err = fault.Unreachable
	}
	return reply, err
}
