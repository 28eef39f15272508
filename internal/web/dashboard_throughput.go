package web

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

const (
	// Up to exactTasks are all read. Of more, sampledTasks are, so the cost does not grow with the farm.
	exactTasks    = 2048
	sampledTasks  = 192
	samplesAtOnce = 16
	minIntervals  = 12
	maxIntervals  = 48
)

// throughput is how fast a farm's tasks have ended. It comes from their
// records, so it covers the time before the dashboard started.
type throughput struct {
	Seconds float64   `json:"seconds"` // from the farm's start until its end, or now
	Rates   []float64 `json:"rates"`   // tasks a second, in equal intervals of that time
	Sampled bool      `json:"sampled"` // the rates are estimates
}

func (s Source) throughput(ctx context.Context, id proc.JobID) (throughput, error) {
	page, err := s.Jobs(ctx, api.JobQuery{From: id, Only: true})
	if err != nil {
		return throughput{}, err
	} else if len(page.Items) == 0 {
		return throughput{}, fault.NotFound.Errorf("job %d not found", id)
	}
	job := page.Items[0]
	tasks, sampled, err := s.begunTasks(ctx, job)
	if err != nil {
		return throughput{}, err
	}
	return measure(job, tasks, sampled, api.Instant(time.Now().UnixNano())), nil
}

// begunTasks reads the tasks that have begun, or an even sample of them. Farms
// hand tasks out in order, so those are about the first so many.
func (s Source) begunTasks(ctx context.Context, job api.Job) (tasks []api.Process, sampled bool, err error) {
	begun := job.Done + job.Failed + job.Running
	if job.Total <= exactTasks || begun <= exactTasks/2 {
		page, err := s.Processes(ctx, api.ProcessQuery{From: proc.Name{Job: job.ID}, Filter: api.Filter{Limit: exactTasks}})
		return page.Items, false, err
	}
	pages, errs := make([][]api.Process, sampledTasks), make([]error, sampledTasks)
	var asking sync.WaitGroup
	for first := range samplesAtOnce {
		asking.Go(func() {
			for i := first; i < sampledTasks; i += samplesAtOnce {
				name := proc.Name{Job: job.ID, Rank: proc.Rank((i+1)*begun/sampledTasks - 1)}
				page, err := s.Processes(ctx, api.ProcessQuery{From: name, Only: true})
				if pages[i], errs[i] = page.Items, err; err != nil {
					return
				}
			}
		})
	}
	asking.Wait()
	return slices.Concat(pages...), true, cmp.Or(errs...)
}

// measure shares the farm's ended tasks among intervals, in proportion to the ends seen in each.
func measure(job api.Job, tasks []api.Process, sampled bool, now api.Instant) throughput {
	var ends []float64 // in seconds from the start
	for _, task := range tasks {
		if job.Started != 0 && task.Ended > job.Started && (task.State == "done" || task.State == "failed") {
			ends = append(ends, time.Duration(task.Ended-job.Started).Seconds())
		}
	}
	if len(ends) == 0 {
		return throughput{Rates: []float64{}}
	}
	slices.Sort(ends)
	seconds := max(time.Duration(cmp.Or(job.Ended, now)-job.Started).Seconds(), ends[len(ends)-1]) // clocks differ
	rates := make([]float64, min(max(len(ends)/4, minIntervals), maxIntervals))
	width := seconds / float64(len(rates))
	weight := float64(job.Done+job.Failed-job.Skipped) / float64(len(ends))
	before := 0.0
	for i := range rates {
		by := float64(len(ends))
		if i < len(rates)-1 {
			by = endedBy(ends, float64(i+1)*width, sampled)
		}
		rates[i], before = (by-before)*weight/width, by
	}
	return throughput{Seconds: seconds, Rates: rates, Sampled: sampled}
}

// endedBy counts the sorted ends before a time. A sample stands for the tasks
// that ended since the one before it, and so counts in part.
func endedBy(ends []float64, at float64, sampled bool) float64 {
	n, _ := slices.BinarySearch(ends, at)
	if !sampled || n == len(ends) {
		return float64(n)
	}
	previous := 0.0
	if n > 0 {
		previous = ends[n-1]
	}
	return float64(n) + (at-previous)/(ends[n]-previous)
}
