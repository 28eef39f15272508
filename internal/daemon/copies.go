package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// read takes each frame from a holder that has it sound, and waits for those that are silent but not yet lost.
func (c *custody) read(ctx context.Context, q api.SegmentQuery) (whole transport.Cargo, _ error) {
	if q.Size > api.MaxSegmentRead {
		return whole, fault.Invalid.Errorf("a read of output may ask for at most %d bytes", api.MaxSegmentRead)
	}
	for synced := false; q.Size > 0; {
		data, err := c.fetch(ctx, q, c.sources(q.Segment))
		silent := errors.Is(err, fault.Unreachable)
		switch {
		case err == nil:
			q.Offset, q.Size = q.Offset+int64(len(data)), q.Size-int64(len(data))
			if whole.Data != nil {
				data = append(whole.Data, data...)
			}
			whole.Data = data
		case synced && !silent:
			if errors.Is(err, fault.Damaged) {
				c.noteDamage(ctx, q)
			}
			return transport.Cargo{}, err
		default:
			if err := c.sync(ctx); err != nil || silent && !notify.Pause(ctx, retryPause, nil) {
				return transport.Cargo{}, cmp.Or(err, ctx.Err())
			}
			synced = true
		}
	}
	return whole, nil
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

// fetch returns the first sound frames of a query from the first source that has
// any, and mends with them the copies before it. The error is fault.Unreachable if
// a source is silent, else fault.Damaged if a copy is, else fault.Evicted.
func (c *custody) fetch(ctx context.Context, q api.SegmentQuery, sources []proc.MemberID) ([]byte, error) {
	if len(sources) == 0 {
		return nil, fault.Evicted.Errorf("every node that held a copy is gone")
	}
	kind, damaged := fault.Evicted, map[proc.MemberID]error{}
	var causes []string
	for _, member := range sources {
		sound, err := c.readFrom(ctx, member, q)
		switch {
		case err == nil:
			for member, damage := range damaged {
				c.mend(ctx, member, segmentPiece{q.Segment, q.Offset, sound.Data, true}, damage)
			}
			return sound.Data, nil
		case errors.Is(err, fault.Unreachable):
			kind = fault.Unreachable
		case errors.Is(err, fault.Damaged):
			if damaged[member] = err; kind == fault.Evicted {
				kind = fault.Damaged
			}
		}
		causes = append(causes, err.Error())
	}
	return nil, kind.Errorf("%s", strings.Join(causes, ", and "))
}

func (c *custody) readFrom(ctx context.Context, member proc.MemberID, q api.SegmentQuery) (transport.Cargo, error) {
	if member == c.member {
		return c.readOwn(ctx, q)
	}
	return askBriefly(ctx, c.endpoint, methodReadOwn, member, q)
}

// mend writes over the damage, as giving the copy up would lose any frame that only it has sound.
func (c *custody) mend(ctx context.Context, member proc.MemberID, piece segmentPiece, damage error) {
	if _, err := askBriefly(ctx, c.endpoint, methodStore, member, piece); err != nil {
		c.log.Warn("could not mend a copy of output", "why", damage, "error", err)
	} else {
		c.log.Warn("mended a copy of output from another", "why", damage)
	}
}

// readOwn returns the first sound frames of a query from this node's copy: at least one, or an error.
func (c *custody) readOwn(ctx context.Context, q api.SegmentQuery) (transport.Cargo, error) {
	stored, err := c.readUnchecked(ctx, q)
	if sound := spool.Sound(q.Segment, q.Offset, stored); len(sound) > 0 {
		return transport.Cargo{Data: sound}, nil
	} else if err == nil {
		err = fault.Damaged.Errorf("the copy on %s is damaged (%s, from byte %d)", c.name, c.spool.SegmentFile(q.Segment), q.Offset)
	}
	return transport.Cargo{}, err
}

// readUnchecked reads this node's copy. If that is short it says so in the log, which has it made again.
func (c *custody) readUnchecked(ctx context.Context, q api.SegmentQuery) ([]byte, error) {
	stored, err := spool.Read(c.spool.SegmentFile(q.Segment), q.Offset, min(q.Size, api.MaxSegmentRead))
	if err != nil {
		return nil, fault.Evicted.Errorf("the copy on %s cannot be read: %v", c.name, err)
	} else if int64(len(stored)) < q.Size {
		c.tell(ctx, &fsm.Hold{Segment: q.Segment, Member: c.member, Size: c.spool.Size(q.Segment), Measured: true})
		err = fault.Evicted.Errorf("the copy on %s is missing or cut short", c.name)
	}
	return stored, err
}

// noteDamage has a retry run the task again whose output no copy has sound.
func (c *custody) noteDamage(ctx context.Context, q api.SegmentQuery) {
	var segment fsm.Segment
	if c.store.View(func(state *fsm.State) { segment, _ = state.Segment(q.Segment) }); !segment.Damage.Overlaps(q.Offset, q.Offset+1) {
		c.tell(ctx, &fsm.Hold{Segment: q.Segment, DamagedAt: &q.Offset})
	}
}

// tell commits what a read has found out, or else leaves that to the next read.
func (c *custody) tell(ctx context.Context, op fsm.Op) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = c.store.Propose(ctx, op)
}
