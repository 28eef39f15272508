package keeper

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
)

const (
	// collectSize is about the most news that one report carries.
	collectSize = 4 << 20
	// routineDelay is how long news that nothing waits for may wait for company.
	routineDelay = 50 * time.Millisecond
)

// journal keeps news, numbered in order, until the daemon has committed them.
type journal struct {
	grew     notify.Signal
	deadline int64 // see Config

	mu       sync.Mutex
	first    uint64
	news     []fsm.News
	withheld []fsm.News // in overtime
	due      uint64     // news with lower numbers is to be collected now
	delay    *time.Timer
	sealed   bool
	left     bool
}

func (j *journal) add(news fsm.News) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.sealed || j.withholdLocked(news) {
		return
	}
	j.news = append(j.news, news)
	if routine := news.Started != nil || news.Exited != nil && news.Exited.Code == 0; !routine {
		j.flushLocked()
	} else if j.delay == nil {
		j.delay = time.AfterFunc(routineDelay, j.flush)
	}
}

func (j *journal) flush() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.flushLocked()
}

func (j *journal) flushLocked() {
	if j.delay != nil {
		j.delay.Stop()
	}
	j.due, j.delay = j.first+uint64(len(j.news)), nil
	j.grew.Raise()
}

// seal makes the journal ignore all later news.
func (j *journal) seal() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sealed = true
}

func (j *journal) noteLeft() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.left = true
	j.grew.Raise()
}

func (j *journal) collect(ctx context.Context, committed uint64) (c Collected, err error) {
	err = j.grew.Until(ctx, func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		if committed > j.first {
			done := min(committed-j.first, uint64(len(j.news)))
			j.news, j.first = slices.Delete(j.news, 0, int(done)), j.first+done
		}
		n := 0
		for size := 0; n < len(j.news) && size < collectSize; n++ {
			size += j.news[n].Size()
		}
		c = Collected{First: j.first, News: slices.Clone(j.news[:n]), Left: j.left}
		return j.first < j.due || j.left
	})
	return c, err
}
