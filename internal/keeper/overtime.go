package keeper

import (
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

// withholdLocked reports whether it has kept the news back, as it does with all
// that follows an exit in overtime. If the keeper leaves, that is never told.
func (j *journal) withholdLocked(news fsm.News) bool {
	if len(j.withheld) == 0 {
		exits := news.Exited != nil && !news.Exited.Stopped || news.Failure != nil || news.Tasks != nil && len(news.Tasks.Ended) > 0
		if !exits || j.deadline == 0 {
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
