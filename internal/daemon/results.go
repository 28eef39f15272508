package daemon

import (
	"cmp"
	"context"
	"strings"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/explain"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	// scanRows bounds the records looked at under one lock.
	scanRows = 1 << 16
	// pageOutput is about the most output that a page points to, as the client fetches it all at once.
	pageOutput = 8 << 20
)

// results answers what has become of a job's tasks.
type results struct{ reader }

func (r results) register(mux *transport.Mux) {
	api.Results.Handle(mux, r.page)
	api.Why.Handle(mux, func(ctx context.Context, name proc.Name) ([]string, error) {
		stale := r.syncOrStale(ctx)
		return view(r.reader, func(state *fsm.State) ([]string, error) {
			lines, err := explain.Why(state, name)
			if err != nil {
				return nil, noteStale(err, stale)
			} else if stale {
				lines = append(lines, "No head is in reach, so nothing starts, and this may be out of date.")
			}
			return lines, nil
		})
	})
}

func (r results) page(ctx context.Context, q api.ResultQuery) (page api.ResultPage, err error) {
	page.Next = q.From
	outage := r.hold(ctx, func(state *fsm.State) bool {
		if state.Index < q.Index {
			return false
		}
		var job *fsm.Job
		if job, err = state.Job(q.Job); err == nil && job.Farm == nil {
			err = fault.Invalid.Errorf("job %d is not a farm", q.Job)
		}
		return err != nil || fillPage(&page, job, q)
	})
	return page, cmp.Or(err, outage)
}

// fillPage moves on from page.Next, and reports whether the page is worth sending.
func fillPage(page *api.ResultPage, job *fsm.Job, q api.ResultQuery) bool {
	farm, waiting := job.Farm, q.Wait && !job.State.Ended()
	end := farm.Recorded()
	if q.Only {
		end = q.From + 1
	} else if q.ByTask {
		end = job.Size()
	}
	size := int64(0)
	for last := page.Next + scanRows; page.Next < end; page.Next++ {
		if page.Next == last || size > pageOutput || len(page.Items) == pageRows {
			return true
		}
		var record fsm.Record
		var isResult bool
		if !q.ByTask {
			record, isResult = farm.Result(page.Next)
		} else if record = farm.Latest(proc.Rank(page.Next)); !record.Final && waiting {
			return len(page.Items) > 0
		} else {
			isResult = record.Final && farm.RecordedSince(record.Task, q.Since)
		}
		if isResult && record.Effort.Output.Size() > 0 && (q.Inherited || !record.Inherited) {
			item := api.TaskOutput{Task: record.Task, Output: record.Effort.Output}
			if q.Tags {
				item.Tag = strings.Join(job.Spec.Farm.Tasks.Values(int(record.Task)), ",")
			}
			page.Items, size = append(page.Items, item), size+item.Output.Size()+int64(len(item.Tag))
		}
	}
	page.End = !waiting || q.Only
	return page.End || len(page.Items) > 0
}
