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
	job     proc.JobID
	alone   bool // with one rank there is nothing to mix with

	mu       *sync.Mutex
	partial  map[source][]byte
	overlong map[source]bool // in a line that could not be kept whole
	prompt   *time.Timer
}

func newPrinter(streams Streams, job proc.JobID, alone bool) *printer {
	return &printer{streams: streams, mu: streams.turn, job: job, alone: streams.Label == nil && (alone || streams.Rank != nil), partial: map[source][]byte{}, overlong: map[source]bool{}}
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
	whole := len(data)
	switch {
	case p.alone:
	case bytes.IndexByte(data, '\n') >= 0: // many times faster than searching backwards
		whole = bytes.LastIndexByte(data, '\n') + 1
		delete(p.overlong, from)
	case p.overlong[from] || len(held)+len(data) > maxLine:
		p.overlong[from] = true
	default:
		whole = 0
	}
	if whole > 0 {
		if err := p.write(from, held, data[:whole]); err != nil {
			return err
		}
		held = nil
		delete(p.partial, from)
	}
	if whole < len(data) {
		line := bytes.NewBuffer(held) // which doubles, where append would copy a long line five times over
		line.Write(data[whole:])
		p.partial[from] = line.Bytes()
	}
	return nil
}

// write passes on lines, of which the first began with held.
func (p *printer) write(from source, held, lines []byte) error {
	w := [...]io.Writer{spool.Stdout: p.streams.Stdout, spool.Stderr: p.streams.Stderr}[from.stream]
	if w == nil {
		return nil
	}
	if p.streams.Label != nil {
		held, lines = nil, labelled(append(held, lines...), p.streams.Label(proc.Name{Job: p.job, Rank: from.rank}, from.stream == spool.Stderr))
	}
	if len(held) > 0 {
		if _, err := w.Write(held); err != nil {
			return err
		}
	}
	_, err := w.Write(lines)
	return err
}

// labelled ends an unfinished line too, or the next label would not start one.
func labelled(lines []byte, label string) (out []byte) {
	for line := range bytes.Lines(lines) {
		out = append(append(append(out, label...), bytes.TrimSuffix(line, []byte("\n"))...), '\n')
	}
	return out
}

// close writes the lines that were never finished, in order of rank.
func (p *printer) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	byRank := func(a, b source) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.stream, b.stream)) }
	for _, from := range slices.SortedFunc(maps.Keys(p.partial), byRank) {
		if err := p.write(from, nil, p.partial[from]); err != nil {
			return err
		}
		delete(p.partial, from)
	}
	return nil
}
