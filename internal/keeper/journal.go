package keeper

import (
	"context"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
)

// collectSize is about the most news that one report carries.
const collectSize = 4 << 20

// journal keeps news, numbered in order, until the daemon has committed them.
type journal struct {
	grew notify.Signal

	mu     sync.Mutex
	first  uint64
	news   []fsm.News
	sealed bool
	left   bool
}

func (j *journal) add(news fsm.News) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.sealed {
		j.news = append(j.news, news)
		j.grew.Raise()
	}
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
		return n > 0 || j.left
	})
	return c, err
}
