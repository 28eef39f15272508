package daemon

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
)

// upkeepPause spaces the rounds, since each task of several ranks causes one.
const upkeepPause = 200 * time.Millisecond

// tend copies output again when a node that held it falls silent, and deletes what has been pruned.
func (c *custody) tend(ctx context.Context) error {
	for done := uint64(0); ctx.Err() == nil; {
		changed := c.store.NextChange()
		if due := c.store.Header().Reshuffled; due == done {
			notify.Pause(ctx, time.Hour, changed)
		} else if c.sweep(); c.repair(ctx) {
			done = due
			notify.Pause(ctx, upkeepPause, nil)
		} else {
			notify.Pause(ctx, time.Second, nil)
		}
	}
	return ctx.Err()
}

func (c *custody) sweep() {
	files := c.spool.Files()
	c.store.View(func(state *fsm.State) {
		job, segment := state.Obsolete()
		files = slices.DeleteFunc(files, func(f spool.File) bool { return f.Job != 0 && !job(f.Job) || f.Job == 0 && !segment(f.Segment) })
	})
	for _, file := range files {
		if err := os.Remove(file.Path); err != nil {
			c.log.Warn("remove pruned output", "error", err)
		}
	}
}

// repair reports whether every segment that this node answers for is as safe as it can be.
func (c *custody) repair(ctx context.Context) bool {
	var exposed []fsm.Segment
	c.store.View(func(state *fsm.State) {
		for segment := range state.Segments() {
			if !slices.Contains(segment.Holders, c.member) {
				continue
			}
			if node := state.Exposed(segment.ID); node != nil && node.Member == c.member {
				exposed = append(exposed, segment)
			}
		}
	})
	ok := true
	for _, segment := range exposed {
		still := false
		if c.store.View(func(state *fsm.State) { still = state.Exposed(segment.ID) != nil }); !still {
			continue
		}
		holder, err := c.copyOut(ctx, segment.ID, segment.Size, true)
		if holder != "" {
			_, err = c.store.Propose(ctx, &fsm.Hold{Segment: segment.ID, Member: holder, Size: segment.Size})
		}
		ok = ok && err == nil
	}
	return ok
}
