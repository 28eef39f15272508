package keeper

import (
	"os"

	"github.com/muster-hpc/muster/internal/pmi"
)

// markSegments leaves the name after which MPICH calls its shared memory where
// whoever cleans up after a dead keeper will find it.
func (p *part) markSegments() {
	if p.config.SharedMemory != "" && !p.marked.Swap(true) {
		_ = os.WriteFile(p.config.SharedMemory+p.kvsName(), nil, 0o600) // the job can do without
	}
}

// removeSegments is called once the ranks are gone. If they all finalized it leaves
// the segments alone, since a node on the same host may be using some of that name.
func (p *part) removeSegments() {
	if !p.marked.Load() {
		return
	}
	for _, r := range p.ranks {
		if r.inMPI.Load() || r.inits.Load() > 1 { // a script's earlier program may have crashed
			pmi.RemoveSegments(p.kvsName())
			break
		}
	}
	p.removeTemporary(p.config.SharedMemory + p.kvsName())
}
