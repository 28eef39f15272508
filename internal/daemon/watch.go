package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
)

// Past a burst of answers, a daemon gives one to a watch every watchPace. A crowd
// of watches then gets many changes in each, and leaves the CPU to the writers.
const (
	watchPace  = 250 * time.Microsecond
	watchBurst = 2000 * watchPace
)

// watches holds the watches that have seen every change. One goroutine reads
// the writes for them all, so a write costs nothing for those that it is not for.
type watches struct {
	reader

	mu       sync.Mutex // is taken inside a view
	waiting  map[topic]map[*watch]bool
	lengths  map[int]int // counts the watches by the length of their prefix
	scanning bool
	scanned  uint64 // the revision up to which none that waits has a change
	answered time.Time
}

type topic struct {
	scope  fsm.Scope
	prefix string
}

type watch struct {
	topic
	after uint64
	woken chan struct{}
}

func newWatches(r reader) *watches {
	return &watches{reader: r, waiting: map[topic]map[*watch]bool{}, lengths: map[int]int{}}
}

// changes waits a while for the changes after a revision.
func (ws *watches) changes(ctx context.Context, about topic, after uint64) (changes api.Changes, err error) {
	ws.pace(ctx)
	w := &watch{about, after, make(chan struct{})}
	read := func(state *fsm.State) {
		changes.Items, changes.Next, err = state.Changes(w.scope, w.prefix, w.after, pageBytes)
	}
	ws.store.View(func(state *fsm.State) {
		if read(state); err == nil && len(changes.Items) == 0 {
			w.after = changes.Next
			ws.add(w, state.Revision())
		}
	})
	if err != nil || len(changes.Items) > 0 {
		return changes, err
	}
	notify.Pause(ctx, keeper.Hold, w.woken)
	ws.mu.Lock()
	ws.wakeLocked(w, ws.scanned)
	ws.mu.Unlock()
	if ws.store.View(read); err == nil && len(changes.Items) == 0 {
		err = ws.checkOutage()
	}
	return changes, err
}

func (ws *watches) pace(ctx context.Context) {
	ws.mu.Lock()
	ahead := max(time.Until(ws.answered), -watchBurst) + watchPace
	ws.answered = time.Now().Add(ahead)
	ws.mu.Unlock()
	if ahead > 0 {
		notify.Pause(ctx, ahead, nil)
	}
}

func (ws *watches) add(w *watch, revision uint64) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.waiting[w.topic] == nil {
		ws.waiting[w.topic] = map[*watch]bool{}
	}
	ws.waiting[w.topic][w] = true
	if ws.lengths[len(w.prefix)]++; !ws.scanning {
		ws.scanning, ws.scanned = true, revision
		go ws.scan()
	}
}

// wakeLocked ends a watch's wait, if that is not over, and moves it past writes that were not for it.
func (ws *watches) wakeLocked(w *watch, passed uint64) {
	if !ws.waiting[w.topic][w] {
		return
	}
	if delete(ws.waiting[w.topic], w); len(ws.waiting[w.topic]) == 0 {
		delete(ws.waiting, w.topic)
	}
	if ws.lengths[len(w.prefix)]--; ws.lengths[len(w.prefix)] == 0 {
		delete(ws.lengths, len(w.prefix))
	}
	w.after = max(w.after, passed)
	close(w.woken)
}

// scan runs until no watch waits.
func (ws *watches) scan() {
	for err := context.DeadlineExceeded; err != nil; {
		ctx, cancel := context.WithTimeout(context.Background(), keeper.Hold)
		err = ws.store.Await(ctx, ws.wakeFor)
		cancel()
	}
}

// wakeFor wakes the watches of the latest writes, and reports whether the scan is over.
func (ws *watches) wakeFor(state *fsm.State) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	writes, err := state.Writes(ws.scanned)
	for scope, write := range writes {
		for length := range ws.lengths {
			for w := range ws.waiting[topic{scope, write.Key[:min(length, len(write.Key))]}] {
				if write.Revision > w.after {
					ws.wakeLocked(w, write.Revision-1)
				}
			}
		}
	}
	if err != nil { // each finds out for itself whether it has missed any
		for _, group := range ws.waiting {
			for w := range group {
				ws.wakeLocked(w, ws.scanned)
			}
		}
	}
	ws.scanned, ws.scanning = state.Revision(), len(ws.waiting) > 0
	return !ws.scanning
}
