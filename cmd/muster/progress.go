package main

import (
	"fmt"
	"io"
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
	before  int  // tasks that had ended when the bar began, which say nothing of the rate
	midLine bool // output has left the cursor where the bar would overwrite it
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
		p.before = job.Done + job.Failed
		p.bar = progressbar.NewOptions(max(job.Total-p.before, 1), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(15),
			progressbar.OptionShowIts(), progressbar.OptionSetItsString("tasks"), progressbar.OptionSetPredictTime(true),
			progressbar.OptionThrottle(redrawEvery/2), progressbar.OptionClearOnFinish())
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
			p.bar.Describe(fmt.Sprintf("%d/%d done, %d failed", job.Done, job.Total, job.Failed))
			_ = p.bar.Set(max(job.Done+job.Failed-p.before, 0)) // a bar that cannot be drawn is no reason to stop
		}
		p.mu.Unlock()
	}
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
