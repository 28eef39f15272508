package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	// readGap is the most unwanted output that is fetched to save a call.
	readGap     = 8 << 10
	readsAtOnce = 8
)

// copyTasks prints a farm's results, a page at a time.
func (f *follower) copyTasks(ctx context.Context, p *api.Progress) (Job, error) {
	s := &f.streams
	query := api.ResultQuery{Job: f.id, Index: p.Changed, ByTask: s.KeepOrder, Wait: f.follow, Inherited: s.Earlier, Tags: s.Tag}
	if !s.Earlier {
		query.Since = p.RetriedAt
	}
	if s.Rank != nil {
		query.From, query.ByTask, query.Only = int(*s.Rank), true, true
	} else if !s.KeepOrder {
		query.From = query.Since
	}
	out := taskPrinter{session: f.client.session, tagged: s.Tag}
	for i, w := range []io.Writer{s.Stdout, s.Stderr} {
		out.streams[i] = bufio.NewWriterSize(cmp.Or(w, io.Discard), 64<<10)
	}
	for end := false; !end; {
		page, err := connect.Call(ctx, f.client.session, api.Results, query)
		if err == nil {
			err = out.print(ctx, page.Items)
		}
		if err != nil {
			return Job{}, cmp.Or(context.Cause(ctx), err)
		}
		query.From, end = page.Next, page.End
	}
	p, err := f.await(ctx, func(p *api.Progress) bool { return p.Job.ExitCode != nil || query.Only })
	if err != nil {
		return Job{}, err
	}
	if len(out.lost) > 0 {
		err = fmt.Errorf("%w for %s of job %d: %w; `muster retry %d` runs such tasks again", ErrOutputLost, describeTasks(out.lost), f.id, out.cause, f.id)
	}
	return p.Job, err
}

// describeTasks folds task numbers into ranges.
func describeTasks(tasks []proc.Rank) string {
	slices.Sort(tasks)
	var ranges []string
	for i := 0; i < len(tasks); i++ {
		first := i
		for i+1 < len(tasks) && tasks[i+1] == tasks[i]+1 {
			i++
		}
		if ranges = append(ranges, fmt.Sprint(tasks[first])); i > first {
			ranges[len(ranges)-1] += fmt.Sprint("-", tasks[i])
		}
	}
	if len(tasks) == 1 {
		return "task " + ranges[0]
	}
	return fmt.Sprintf("%d tasks (%s)", len(tasks), strings.Join(ranges, ","))
}

type taskPrinter struct {
	session *connect.Session
	streams [2]*bufio.Writer
	tagged  bool
	lost    []proc.Rank
	cause   error
}

// span is one read, which covers the output of neighbouring tasks.
type span struct {
	api.SegmentQuery
	read transport.Cargo
	err  error
}

// fetch reads ahead all the outputs that fit in one read, and returns each one's span.
func (t *taskPrinter) fetch(ctx context.Context, items []api.TaskOutput) map[proc.Rank]*span {
	items = slices.DeleteFunc(slices.Clone(items), func(item api.TaskOutput) bool { return item.Output.End()-item.Output.Offset > api.MaxSegmentRead })
	slices.SortFunc(items, func(a, b api.TaskOutput) int {
		return cmp.Or(cmp.Compare(a.Output.Segment, b.Output.Segment), cmp.Compare(a.Output.Offset, b.Output.Offset))
	})
	var spans []*span
	byTask := make(map[proc.Rank]*span, len(items))
	for _, item := range items {
		o, last := item.Output, len(spans)-1
		if last < 0 || spans[last].Segment != o.Segment || o.Offset > spans[last].Offset+spans[last].Size+readGap || o.End() > spans[last].Offset+api.MaxSegmentRead {
			spans, last = append(spans, &span{SegmentQuery: api.SegmentQuery{Segment: o.Segment, Offset: o.Offset}}), last+1
		}
		spans[last].Size = o.End() - spans[last].Offset
		byTask[item.Task] = spans[last]
	}
	var reading sync.WaitGroup
	turns := make(chan struct{}, readsAtOnce)
	for _, s := range spans {
		turns <- struct{}{}
		reading.Go(func() {
			s.read, s.err = connect.Call(ctx, t.session, api.ReadSegment, s.SegmentQuery)
			<-turns
		})
	}
	reading.Wait()
	return byTask
}

func (t *taskPrinter) print(ctx context.Context, items []api.TaskOutput) error {
	spans := t.fetch(ctx, items)
	for _, item := range items {
		err := t.printTask(ctx, item, spans[item.Task])
		if errors.Is(err, fault.Evicted) || errors.Is(err, fault.Damaged) {
			t.lost, t.cause = append(t.lost, item.Task), err
		} else if err != nil {
			return err
		}
	}
	return cmp.Or(t.streams[0].Flush(), t.streams[1].Flush())
}

func (t *taskPrinter) printTask(ctx context.Context, item api.TaskOutput, s *span) error {
	offset := item.Output.Offset
	for stream, size := range []int64{item.Output.Stdout, item.Output.Stderr} {
		if size == 0 {
			continue
		}
		// Where both streams go to one place, a task's output must still be whole.
		if err := t.streams[1-stream].Flush(); err != nil {
			return err
		}
		w := tagWriter{out: t.streams[stream], tag: item.Tag, tagged: t.tagged}
		end := offset + fsm.Framed(size)
		err := t.copyStream(ctx, &w, s, item.Output.Segment, offset, end)
		if w.midLine { // or the next task's tag would not start a line
			_ = w.out.WriteByte('\n')
		}
		if err != nil {
			return err
		}
		offset = end
	}
	return nil
}

func (t *taskPrinter) copyStream(ctx context.Context, w *tagWriter, s *span, segment fsm.SegmentID, offset, end int64) error {
	for offset < end {
		frames, err := t.read(ctx, s, segment, offset, end)
		if err != nil {
			return err
		}
		for data := range spool.Unframe(frames) {
			if err := w.write(data); err != nil {
				return err
			}
		}
		offset += int64(len(frames))
	}
	return nil
}

func (t *taskPrinter) read(ctx context.Context, s *span, segment fsm.SegmentID, offset, end int64) ([]byte, error) {
	if s == nil || errors.Is(s.err, fault.Damaged) { // the damage may be in another task's output
		read, err := connect.Call(ctx, t.session, api.ReadSegment, api.SegmentQuery{Segment: segment, Offset: offset, Size: min(end-offset, api.MaxSegmentRead)})
		return read.Data, err
	}
	if s.err != nil {
		return nil, s.err
	}
	return s.read.Data[offset-s.Offset : end-s.Offset], nil
}

type tagWriter struct {
	out     *bufio.Writer // keeps its first error
	tag     string
	tagged  bool
	midLine bool
}

func (w *tagWriter) write(data []byte) (err error) {
	if !w.tagged {
		_, err = w.out.Write(data)
		return err
	}
	for line := range bytes.Lines(data) {
		if !w.midLine {
			_, _ = w.out.WriteString(w.tag + "\t")
		}
		_, err = w.out.Write(line)
		w.midLine = line[len(line)-1] != '\n'
	}
	return err
}
