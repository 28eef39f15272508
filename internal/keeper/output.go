package keeper

import (
	"context"
	"os"
	"sync/atomic"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

// output is a part's spool file, with a way to wait for it to grow.
type output struct {
	writer *spool.Writer
	fail   func(error)
	grew   notify.Signal
	failed atomic.Bool
	closed atomic.Bool
}

func newOutput(path string, fail func(error)) *output {
	_ = os.Remove(path) // a cluster that resumed from a checkpoint may number a run again
	return &output{writer: spool.NewWriter(path), fail: fail}
}

// append drops all that follows an error, so the output ends early but has no gap.
func (o *output) append(rank proc.Rank, stream spool.Stream, record []byte) {
	if o.failed.Load() {
		return
	}
	if err := o.writer.Append(rank, stream, record); err != nil && !o.failed.Swap(true) {
		o.fail(err)
	}
	o.grew.Raise()
}

// note adds a line of Muster's own to a rank's stderr.
func (o *output) note(rank proc.Rank, text string) {
	o.append(rank, spool.Stderr, append(make([]byte, spool.HeaderSize), "muster: "+text+"\n"...))
}

func (o *output) close() int64 {
	if err := o.writer.Close(); err != nil {
		o.fail(err)
	}
	o.closed.Store(true)
	o.grew.Raise()
	return o.writer.Size()
}

func (o *output) await(ctx context.Context, beyond int64) (progress OutputProgress) {
	_ = o.grew.Until(ctx, func() bool { // running out of time is no error
		progress = OutputProgress{Growing: !o.closed.Load(), Size: o.writer.Size()}
		return !progress.Growing || progress.Size > beyond
	})
	return progress
}
