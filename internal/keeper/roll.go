package keeper

import (
	"fmt"
	"sync"

	"github.com/muster-hpc/muster/fsm"
)

// roll notices ranks that wait in MPI_Init for one that has exited. No fence
// shows that within a node, where ranks wait in libpmix or in shared memory.
type roll struct {
	mu     sync.Mutex
	most   int32 // inits by any rank
	absent *rank // the exited rank with the fewest
	failed bool
}

// callRoll is called when a rank begins to use MPI, and when it exits.
func (p *part) callRoll(r *rank) {
	roll := &p.roll
	roll.mu.Lock()
	defer roll.mu.Unlock()
	roll.most = max(roll.most, r.inits.Load())
	if r.exited.Load() && (roll.absent == nil || r.inits.Load() < roll.absent.inits.Load()) {
		roll.absent = r
	}
	if !roll.failed && roll.absent != nil && roll.absent.inits.Load() < roll.most && p.stopping.Err() == nil {
		roll.failed = true
		reason := fmt.Sprintf("rank %d on %s exited without calling MPI_Init, where other ranks wait for it", roll.absent.number, p.config.Name)
		p.report(fsm.News{Failure: &fsm.Failure{Status: fsm.StatusFailed, Reason: reason, FromLoss: true}})
	}
}
