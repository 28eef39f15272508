package node

import (
	"io"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// logPatience is how long a line may take before lines stop being waited for.
	logPatience = 100 * time.Millisecond
	logBacklog  = 1024
)

// impatient is a writer that a hung disk or a stalled reader cannot hold up.
type impatient struct {
	lines   chan line
	stalled atomic.Bool
}

type line struct {
	text    []byte
	written chan struct{}
}

// Impatient returns a writer for a node's log. While w hangs it keeps some lines
// for later and drops the rest, since whoever logs may have a lease to renew.
func Impatient(w io.Writer) io.Writer {
	i := &impatient{lines: make(chan line, logBacklog)}
	go func() {
		for l := range i.lines {
			_, _ = w.Write(l.text) // there is nowhere to complain
			i.stalled.Store(false)
			close(l.written)
		}
	}()
	return i
}

func (i *impatient) Write(text []byte) (int, error) {
	l := line{slices.Clone(text), make(chan struct{})}
	select {
	case i.lines <- l:
	default:
		return len(text), nil
	}
	if !i.stalled.Load() {
		select {
		case <-l.written:
		case <-time.After(logPatience):
			i.stalled.Store(true)
		}
	}
	return len(text), nil
}
