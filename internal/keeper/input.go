package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// input feeds a rank's stdin. Pieces carry their offset, so one that is sent
// again after a failover is not written twice.
type input struct {
	patience time.Duration // for a silent sender
	opened   chan struct{}

	mu       sync.Mutex
	pipe     *os.File
	offset   int64
	closed   bool
	deadline *time.Timer
}

func newInput() *input { return &input{opened: make(chan struct{})} }

// open starts feeding pipe. A sender that is killed leaves its job running, so
// its silence ends the input; the rank would otherwise wait for ever.
func (in *input) open(pipe *os.File, note func(string)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.pipe = pipe
	in.deadline = time.AfterFunc(in.patience, func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		if !in.closed {
			note(fmt.Sprintf("the client that was sending stdin is gone; closed stdin after %d bytes", in.offset))
			in.closeLocked()
		}
	})
	close(in.opened)
}

func (in *input) write(ctx context.Context, piece Input) InputProgress {
	select {
	case <-in.opened:
	case <-ctx.Done():
		return InputProgress{Offset: piece.Offset}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if skip := in.offset - piece.Offset; !in.closed && skip >= 0 && skip <= int64(len(piece.Data)) {
		in.deadline.Reset(in.patience)
		deadline, _ := ctx.Deadline()
		_ = in.pipe.SetWriteDeadline(deadline)
		n, err := in.pipe.Write(piece.Data[skip:])
		in.offset += int64(n)
		if err == nil && piece.EOF || err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			in.closeLocked()
		}
	}
	return InputProgress{Offset: in.offset, Closed: in.closed}
}

func (in *input) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closeLocked()
}

func (in *input) closeLocked() {
	if in.closed {
		return
	}
	in.closed = true
	if in.pipe == nil {
		close(in.opened)
		return
	}
	in.deadline.Stop()
	_ = in.pipe.Close()
}
