package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/client"
)

const redrawEvery = 200 * time.Millisecond

// progress keeps a farm's bar on the terminal's last line, below its output.
type progress struct {
	mu      sync.Mutex
	job     client.Job
	bar     *progressbar.ProgressBar
	began   time.Time // when the farm was first seen to run
	before  int       // tasks that had ended by then, which say nothing of the rate
	midLine bool      // output has left the cursor where the bar would overwrite it
	done    chan struct{}
}

// showProgress adds a bar to streams if stderr is a terminal, and returns a function that removes it.
func showProgress(streams *client.Streams) (stop func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	p := &progress{done: make(chan struct{})}
	streams.Progress, streams.Stderr = p.update, aboveBar{p, streams.Stderr}
	if term.IsTerminal(int(os.Stdout.Fd())) {
		streams.Stdout = aboveBar{p, streams.Stdout}
	}
	go p.redraw()
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.clear()
		p.bar = nil
		close(p.done)
	}
}

func (p *progress) update(job client.Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.job.ID == 0 && job.Kind == "farm" && job.ExitCode == nil {
		p.bar = progressbar.NewOptions(job.Total, progressbar.OptionSetWriter(oneLine{os.Stderr}), progressbar.OptionSetWidth(15),
			progressbar.OptionUseANSICodes(true), progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionClearOnFinish())
	}
	if p.began.IsZero() && job.Started != 0 {
		p.began, p.before = time.Now(), job.Done+job.Failed
	}
	p.job = job
}

func (p *progress) redraw() {
	for ticks := time.Tick(redrawEvery); ; {
		select {
		case <-ticks:
		case <-p.done:
			return
		}
		p.mu.Lock()
		if job := p.job; p.bar != nil && !p.midLine {
			// A full bar would never be drawn again, and one that cannot be drawn is no reason to stop.
			_ = p.bar.Set(min(job.Done+job.Failed, job.Total-1))
			p.bar.Describe(describeProgress(job, job.Done+job.Failed-p.before, time.Since(p.began)))
		}
		p.mu.Unlock()
	}
}

// describeProgress averages over all the time watched. The bar's own estimate
// looks back five seconds, in which a farm of long tasks seems to stand still.
func describeProgress(job client.Job, ended int, in time.Duration) string {
	text := fmt.Sprintf("%d/%d done, %d failed", job.Done, job.Total, job.Failed)
	if ended <= 0 {
		return text
	}
	rate, unit := float64(ended)/in.Seconds(), "s"
	left := time.Duration(min(float64(job.Total-job.Done-job.Failed)/rate, math.MaxInt32)) * time.Second
	if rate < 1 {
		rate, unit = rate*3600, "h"
	}
	return fmt.Sprintf("%s, %.1f/%s, %v left", text, rate, unit, left)
}

// oneLine has the terminal cut a line that is too long, since a wrapped bar cannot be erased.
type oneLine struct{ terminal io.Writer }

func (o oneLine) Write(data []byte) (int, error) {
	_, err := fmt.Fprintf(o.terminal, "\x1b[?7l%s\x1b[?7h", data)
	return len(data), err
}

func (p *progress) clear() {
	if p.bar != nil && !p.midLine {
		_ = p.bar.Clear()
	}
}

type aboveBar struct {
	*progress
	out io.Writer
}

func (a aboveBar) Write(data []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clear()
	a.midLine = len(data) > 0 && data[len(data)-1] != '\n'
	return a.out.Write(data)
}
