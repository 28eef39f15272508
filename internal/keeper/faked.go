package keeper

import (
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

// FakedPart is a node's ranks without their processes and pipes, so that one
// process can hold those of a thousand nodes. See Config.FakePart.
type FakedPart struct {
	Ranks []proc.Rank // on this node
	Size  int         // of the job
	part  *part
}

// Put is a rank's put through PMI.
func (f FakedPart) Put(rank proc.Rank, key, value string) error {
	return f.part.exchange.put(rank, key, value)
}

// Get is any rank's get through PMI.
func (f FakedPart) Get(key string) (string, bool) { return f.part.exchange.get(key) }

// Fence enters all the ranks in a fence. As through PMIx, it takes data for the
// whole node, if there is any, and returns that of all nodes.
func (f FakedPart) Fence(data []byte) ([]byte, error) {
	return f.part.exchange.fenceNode(f.part.stopping, f.part.launch.Node, data)
}

func (p *part) runFaked() {
	ranks := p.launch.Map.Ranks(p.launch.Node)
	if err := p.config.FakePart(FakedPart{ranks, p.launch.Map.Size(), p}); err != nil {
		p.fail(fsm.StatusFailed, "%v (on %s)", err, p.config.Name)
	}
	for _, rank := range ranks {
		p.exchange.exit(rank, func(fences int) { p.report(fsm.News{Exited: &fsm.Exited{Rank: rank, Fences: fences}}) })
	}
	p.tellStop()
	p.report(fsm.News{Finished: &fsm.Finished{Output: p.output.close()}})
}

func (a *attempt) runFaked() (outcome TaskOutcome) {
	stdout := spool.Buffer{Dir: a.hand.config.Spool}
	defer stdout.Close()
	outcome.Effort = a.hand.config.FakeTask(a.Task, &stdout)
	outcome.Effort.Output, outcome.StoreError = a.hand.output.Append(&stdout, &spool.Buffer{})
	return outcome
}
