package client

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

const (
	// maxLine is the longest line that is kept whole.
	maxLine     = 16 << 20
	promptDelay = 200 * time.Millisecond
)

type source struct {
	rank   proc.Rank
	stream spool.Stream
}

// printer merges the ranks' output, holding back each one's unfinished line.
type printer struct {
	streams Streams
	alone   bool // with one rank there is nothing to mix with

	mu      sync.Mutex
	partial map[source][]byte
	prompt  *time.Timer
}

func newPrinter(streams Streams, alone bool) *printer {
	return &printer{streams: streams, alone: alone || streams.Rank != nil, partial: map[source][]byte{}}
}

func (p *printer) print(decoder *spool.Decoder, data []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := decoder.Decode(data, p.add)
	if p.prompt != nil {
		p.prompt.Stop()
	}
	if p.streams.Prompt && len(p.partial) > 0 {
		p.prompt = time.AfterFunc(promptDelay, func() { _ = p.close() }) // an error recurs at the next write
	}
	return err
}

func (p *printer) add(rank proc.Rank, stream spool.Stream, data []byte) error {
	if p.streams.Rank != nil && *p.streams.Rank != rank {
		return nil
	}
	from := source{rank, stream}
	held := p.partial[from]
	whole := bytes.LastIndexByte(data, '\n') + 1
	if p.alone || whole == 0 && len(held)+len(data) > maxLine {
		whole = len(data)
	}
	if whole > 0 {
		if err := cmp.Or(p.write(stream, held), p.write(stream, data[:whole])); err != nil {
			return err
		}
		held = nil
		delete(p.partial, from)
	}
	if whole < len(data) {
		p.partial[from] = append(held, data[whole:]...)
	}
	return nil
}

func (p *printer) write(stream spool.Stream, data []byte) error {
	w := [...]io.Writer{spool.Stdout: p.streams.Stdout, spool.Stderr: p.streams.Stderr}[stream]
	if w == nil || len(data) == 0 {
		return nil
	}
	_, err := w.Write(data)
	return err
}

// close writes the lines that were never finished, in order of rank.
func (p *printer) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	byRank := func(a, b source) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.stream, b.stream)) }
	for _, from := range slices.SortedFunc(maps.Keys(p.partial), byRank) {
		if err := p.write(from.stream, p.partial[from]); err != nil {
			return err
		}
		delete(p.partial, from)
	}
	return nil
}
