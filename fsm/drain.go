package fsm

import (
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// Drainage says whether a node is being emptied.
type Drainage uint8

// The degrees of drainage.
const (
	Undrained Drainage = iota
	Draining           // it gets no new work
	Evicting           // and what it runs is stopped and goes elsewhere
)

// Drain sets a node's drainage.
type Drain struct {
	Node     proc.Vpid `codec:"node"`
	Drainage Drainage  `codec:"drainage"`
}

func (op *Drain) apply(s *State) Result {
	node := s.Node(op.Node)
	if node == nil || op.Drainage > Evicting {
		return refuse(fault.Invalid, "no node has vpid %d", op.Node)
	}
	node.Drain = op.Drainage
	s.record(NodeEvent, node.Name, 0, "%s %s", node.Name, [...]string{Undrained: "takes work again", Draining: "is draining", Evicting: "is draining by force"}[op.Drainage])
	s.Reshuffled++
	s.touch()
	for _, id := range s.jobs.running.Keys() {
		job, _ := s.Job(id)
		if part := job.Run.Part(op.Node); op.Drainage == Evicting && part != nil && part.State == PartRunning {
			s.stop(s.edit(id), Outcome{Cause: NodeLoss, Status: StatusMuster, Reason: "node " + node.Name + " was drained"})
		}
	}
	return Result{}
}
