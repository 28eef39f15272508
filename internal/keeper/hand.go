package keeper

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

const (
	// Horizon is how much work, by time, a node is given ahead of need.
	Horizon = 200 * time.Millisecond
	// A hand reports twice in that time, so that it is topped up before it runs
	// dry, and gives back what has waited twice as long, for an idle node.
	reportEvery = Horizon / 2
	holdLimit   = 2 * Horizon
)

// hand runs the tasks of one farm that this node has been given.
type hand struct {
	config  *Config
	id      fsm.HandID
	journal *journal
	lease   *lease
	devices *devices
	output  *spool.SegmentWriter
	working *sync.WaitGroup // the keeper's

	// Set once, by open.
	job     proc.JobID
	spec    *fsm.Spec
	size    int
	command *tasklist.Command
	env     []string
	scratch string

	mu        sync.Mutex
	limit     int
	received  uint64 // the highest ticket
	queue     []queued
	topUp     int        // the queue's length when it was last added to
	running   []*attempt // by place; nil where one is free
	active    int
	signalled int
	closed    bool
	news      fsm.TaskNews
	due       time.Time // of the news, if there is any
	timer     *time.Timer
}

type queued struct {
	Task
	since time.Time
}

func newHand(k *Keeper, id fsm.HandID) *hand {
	h := &hand{
		config: &k.config, id: id, journal: &k.journal, lease: k.lease, devices: &k.devices, working: &k.working,
		output: spool.NewSegmentWriter(k.config.Spool, id),
	}
	h.timer = time.AfterFunc(time.Hour, h.tick)
	h.timer.Stop()
	return h
}

func (h *hand) obey(order HandOrder) Need {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.limit = order.Limit
	for _, a := range h.running {
		if a != nil && (order.Stop || slices.Contains(order.Unwanted, a.Ticket)) {
			a.stop(fsm.Interrupted, h.spec.Grace)
		}
		for i := h.signalled; a != nil && i < len(order.Signals); i++ {
			a.signal(order.Signals[i])
		}
	}
	h.signalled = len(order.Signals)
	h.dispatch()
	if order.Ticket <= h.received {
		return Need{}
	}
	return Need{Hand: h.id, Run: fsm.RunID{Job: order.Job}, Launch: h.spec == nil, Received: h.received}
}

func (h *hand) deal(d Dealing) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.spec == nil {
		if err := h.open(d); err != nil {
			return err
		}
	}
	now := time.Now()
	for _, task := range d.Tasks {
		if task.Ticket > h.received {
			h.received, h.queue = task.Ticket, append(h.queue, queued{task, now})
		}
	}
	// A task that is run again goes first, as it would from a single queue.
	slices.SortFunc(h.queue, func(a, b queued) int { return cmp.Compare(a.Task.Task, b.Task.Task) })
	h.topUp = len(h.queue)
	h.dispatch()
	return nil
}

func (h *hand) open(d Dealing) (err error) {
	if h.command, err = d.Spec.Command(); err != nil {
		return err
	}
	h.job, h.spec, h.size = d.Job, d.Spec, d.Size
	h.scratch = filepath.Join(h.config.Scratch, fmt.Sprintf("%d.h%d", d.Job, h.id))
	h.env = jobEnv(d.Spec.Env, h.config.Env, h.config.jobVariables(d.Job, h.size, h.scratch)...)
	if d.Spec.Farm.Needs.GPUs > 0 {
		h.env = slices.Clip(slices.DeleteFunc(h.env, deviceVariables.match))
	}
	if err := os.MkdirAll(h.scratch, 0o700); err != nil {
		h.config.Log.Warn("make a farm's temporary directory", "error", err)
	}
	return nil
}

// dispatch starts what it may of the queue, and sees that news goes out in time.
func (h *hand) dispatch() {
	for a := h.next(); a != nil; a = h.next() {
		h.working.Go(func() { h.work(a) })
	}
	switch {
	case h.limit == 0 && len(h.queue) > 0:
		h.reportWithin(0)
	case len(h.queue) > 0 || slices.ContainsFunc(h.running, func(a *attempt) bool { return a != nil && !a.announced }):
		h.reportWithin(reportEvery)
	}
}

// next gives the first queued task a place, if there is one for it.
func (h *hand) next() *attempt {
	if h.closed || h.active >= h.limit || len(h.queue) == 0 {
		return nil
	}
	a := &attempt{Task: h.queue[0].Task, hand: h, place: slices.Index(h.running, nil)}
	a.stopping, a.tellStop = context.WithCancel(context.Background())
	if a.place < 0 {
		a.place, h.running = len(h.running), append(h.running, nil)
	}
	h.queue, h.running[a.place] = h.queue[1:], a
	h.active++
	return a
}

// work runs one task after another, for as long as there is one to take.
func (h *hand) work(a *attempt) {
	for a != nil {
		if h.config.FakeTask != nil {
			a = h.ended(a, a.runFaked())
		} else {
			a = h.ended(a, a.run())
		}
	}
}

func (h *hand) ended(a *attempt, outcome TaskOutcome) (next *attempt) {
	a.tellStop()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running[a.place] = nil
	if h.active--; h.closed {
		h.cleanUpIfIdle()
		return nil
	}
	if outcome.Unstarted {
		h.news.Released = append(h.news.Released, a.Ticket)
	} else {
		h.news.Ended = append(h.news.Ended, fsm.TaskResult{Ticket: a.Ticket, Effort: outcome.Effort})
	}
	if outcome.StoreError != nil {
		h.news.StoreError = fmt.Sprintf("%v (on %s)", outcome.StoreError, h.config.Name)
	}
	if next = h.next(); next == nil || len(h.queue) < h.topUp/3 {
		h.reportWithin(0)
	} else {
		h.reportWithin(reportEvery)
	}
	return next
}

func (h *hand) reportWithin(d time.Duration) {
	if due := time.Now().Add(d); h.due.IsZero() || due.Before(h.due) {
		h.due = due
		h.timer.Reset(d)
	}
}

func (h *hand) tick() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	h.due = time.Time{}
	h.queue = slices.DeleteFunc(h.queue, func(q queued) bool {
		release := h.limit == 0 || time.Since(q.since) > holdLimit
		if release {
			h.news.Released = append(h.news.Released, q.Ticket)
		}
		return release
	})
	h.topUp = 0
	for _, a := range h.running {
		if a != nil && !a.announced {
			if held := a.held(); held.Started != 0 {
				a.announced, h.news.Running = true, append(h.news.Running, held)
			}
		}
	}
	if news := h.news; len(news.Running)+len(news.Ended)+len(news.Released) > 0 {
		news.Hand, h.news = h.id, fsm.TaskNews{}
		h.journal.add(fsm.News{Run: fsm.RunID{Job: h.job}, Tasks: &news})
	}
	h.dispatch()
}

// close ends the hand's tasks without a word of them: by SIGTERM first if gently, else at once.
func (h *hand) close(gently bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range h.running {
		if a != nil && gently {
			a.stop(fsm.Interrupted, h.spec.Grace)
		} else if a != nil {
			a.stop(fsm.Interrupted, 0)
		}
	}
	if !h.closed {
		h.closed = true
		h.timer.Stop()
		h.cleanUpIfIdle()
	}
}

func (h *hand) cleanUpIfIdle() {
	if h.active > 0 || h.spec == nil {
		return
	}
	h.working.Go(func() {
		h.output.Close()
		if err := disk.RemoveTree(h.scratch); err != nil {
			h.config.Log.Warn("remove a farm's temporary directory", "error", err)
		}
	})
}
