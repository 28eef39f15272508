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
	"github.com/muster-hpc/muster/internal/notify"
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
	api.ReadSegment.Handle(mux, c.read)
}

// secure puts the output of the tasks in news on disk, here and on another
// node, and notes that in the news. Tasks whose output no disk will take fail.
// An error means that no other node could be reached, for now.
func (c *custody) secure(ctx context.Context, news []fsm.News) error {
	ends := map[fsm.SegmentID]int64{}
	eachOutput(news, func(_ *fsm.TaskNews, e *fsm.Effort) {
		ends[e.Output.Segment] = max(ends[e.Output.Segment], e.Output.Offset+e.Output.Size())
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

func (c *custody) push(ctx context.Context, to proc.MemberID, id fsm.SegmentID, offset, size int64) error {
	for {
		own, err := c.readOwn(ctx, api.SegmentQuery{Segment: id, Offset: offset, Size: min(size-offset, copyPiece)})
		if err != nil {
			return err
		}
		piece := segmentPiece{id, offset, own.Data, offset+int64(len(own.Data)) == size}
		has, err := askBriefly(ctx, c.endpoint, methodStore, to, piece)
		switch {
		case err != nil:
			return err
		case has < offset: // it has lost its copy
			offset = 0
		case piece.Last:
			return nil
		default:
			offset += int64(len(own.Data))
		}
	}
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

// readOwn reads this node's copy. If that is short it says so in the log, which has it made again.
func (c *custody) readOwn(ctx context.Context, q api.SegmentQuery) (transport.Cargo, error) {
	data, err := spool.Read(c.spool.SegmentFile(q.Segment), q.Offset, min(q.Size, api.MaxSegmentRead))
	if err == nil && int64(len(data)) < q.Size {
		err = fault.Evicted.Errorf("the copy on %s is missing or cut short", c.name)
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = c.store.Propose(ctx, &fsm.Hold{Segment: q.Segment, Member: c.member, Size: c.spool.Size(q.Segment), Measured: true}) // else at the next read
	}
	return transport.Cargo{Data: data}, err
}

// read tries each holder, and waits for those that are silent but not yet lost.
func (c *custody) read(ctx context.Context, q api.SegmentQuery) (transport.Cargo, error) {
	for synced := false; ; synced = true {
		var cause error = fault.Evicted.Errorf("every node that held a copy is gone")
		silent := false
		for _, member := range c.sources(q.Segment) {
			var data transport.Cargo
			var err error
			if member == c.member {
				data, err = c.readOwn(ctx, q)
			} else {
				data, err = askBriefly(ctx, c.endpoint, methodReadOwn, member, q)
			}
			if err == nil {
				return data, nil
			}
			cause, silent = fault.Evicted.Errorf("%v", err), silent || errors.Is(err, fault.Unreachable)
		}
		if synced && !silent {
			return transport.Cargo{}, cause
		}
		if err := c.sync(ctx); err != nil || silent && !notify.Pause(ctx, retryPause, nil) {
			return transport.Cargo{}, cmp.Or(err, ctx.Err())
		}
	}
}

// sources lists a segment's holders: this node first, and the suspect last.
func (c *custody) sources(id fsm.SegmentID) (members []proc.MemberID) {
	c.store.View(func(state *fsm.State) {
		holders := state.Holders(id)
		slices.SortStableFunc(holders, func(a, b *fsm.Node) int { return cmp.Compare(a.State, b.State) })
		for _, node := range holders {
			if node.Member == c.member {
				members = slices.Insert(members, 0, node.Member)
			} else {
				members = append(members, node.Member)
			}
		}
	})
	return members
}
