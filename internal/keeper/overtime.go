package keeper

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
)

// At the end of its walltime a scheduler signals every process, in its own time
// and order. One that traps the signal exits 0, and nothing shows that it was
// cut short. So from just before the deadline, no exit is believed until the
// keeper has outlived the time in which its own signal could come.
const (
	deadlineSkew = 2 * time.Second
	// overtime allows for Slurm, which looks at time limits about twice a minute.
	overtime = 2 * time.Minute
)

func tellsOfExit(news fsm.News) bool {
	return news.Exited != nil && !news.Exited.Stopped || news.Failure != nil || news.Tasks != nil && len(news.Tasks.Ended) > 0
}

// collect gives the daemon the news, unless that tells of exits which the signal
// that is ending this keeper may have caused. Their work is then run again.
func (k *Keeper) collect(ctx context.Context, committed uint64) (Collected, error) {
	collected, err := k.journal.collect(ctx, committed)
	if err != nil || k.config.Terminated == nil || !slices.ContainsFunc(collected.News, tellsOfExit) || !k.config.Terminated() {
		return collected, err
	}
	select {
	case <-k.left:
		return Collected{First: collected.First, Left: true}, nil
	case <-ctx.Done():
		return Collected{}, ctx.Err()
	}
}

// withholdLocked reports whether it has kept the news back, as it does with all
// that follows an exit in overtime. If the keeper leaves, that is never told.
func (j *journal) withholdLocked(news fsm.News) bool {
	if len(j.withheld) == 0 {
		if j.deadline == 0 || !tellsOfExit(news) {
			return false
		}
		past := time.Since(time.Unix(0, j.deadline))
		if past < -deadlineSkew || past >= overtime {
			return false
		}
		time.AfterFunc(overtime-past, j.disclose)
	}
	j.withheld = append(j.withheld, news)
	return true
}

func (j *journal) disclose() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.sealed {
		j.news, j.withheld = append(j.news, j.withheld...), nil
		j.flushLocked()
	}
}
