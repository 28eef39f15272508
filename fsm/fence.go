package fsm

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/proc"
)

// Card is a key that a rank put for the others to read after a fence.
type Card struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Rank  proc.Rank
	Key   string
	Value proc.Value
}

// Size is roughly the encoded size.
func (c *Card) Size() int { return len(c.Key) + len(c.Value.Data) + 32 }

// Fenced says that all of a node's living ranks are in the next fence.
type Fenced struct {
	Cards []Card `codec:"cards"`
}

// Fence is the state of a run's fences.
type Fence struct {
	Completed int `codec:"completed"`
	// Released holds the cards of the last completed fence. Older ones need no
	// keeping: no node enters a fence before it has taken in the one before.
	Released []Card `codec:"released"`
	// Entered counts the nodes in the open fence, which brought Gathered.
	Entered  int    `codec:"entered"`
	Gathered []Card `codec:"gathered"`
	// Deserter is the exited rank that entered the fewest fences. The first
	// that it missed can never complete.
	Deserter *Exited `codec:"deserter"`
}

func (s *State) enterFence(job *Job, part *Part, fenced *Fenced) {
	for _, card := range fenced.Cards {
		s.dstore.put(Scope{Kind: ProcessScope, ID: uint32(job.ID), Rank: card.Rank}.path(card.Key), card.Value)
	}
	fence := &job.Run.Fence
	fence.Entered++
	fence.Gathered = append(fence.Gathered, fenced.Cards...)
	part.Fenced = fence.Completed + 1
	if !s.failIfDeserted(job) {
		s.completeFence(job)
	}
}

// completeFence releases the open fence unless it waits for a node.
func (s *State) completeFence(job *Job) {
	fence := &job.Run.Fence
	awaited := func(part Part) bool { return part.State == PartRunning && part.Fenced <= fence.Completed }
	if fence.Entered == len(job.Run.Parts) || job.tolerates() && fence.Entered > 0 && !slices.ContainsFunc(job.Run.Parts, awaited) {
		*fence = Fence{Completed: fence.Completed + 1, Released: fence.Gathered, Deserter: fence.Deserter}
	}
}

func (s *State) desertFence(job *Job, exited *Exited) {
	if job.tolerates() {
		return
	}
	if fence := &job.Run.Fence; fence.Deserter == nil || exited.Fences < fence.Deserter.Fences {
		fence.Deserter = exited
	}
	s.failIfDeserted(job)
}

func (s *State) failIfDeserted(job *Job) bool {
	fence := &job.Run.Fence
	if fence.Entered == 0 || fence.Deserter == nil || fence.Deserter.Fences > fence.Completed {
		return false
	}
	s.stop(job, Outcome{RankFailure, StatusFailed, fmt.Sprintf("rank %d exited while other ranks wait for it in a fence", fence.Deserter.Rank)})
	return true
}
