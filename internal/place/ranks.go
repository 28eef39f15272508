// Package place decides where work runs. It is pure: with no I/O, clock or
// randomness, every daemon reaches the same answer from the same state.
package place

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/proc"
)

// MaxRanks is the greatest number of ranks in one job.
const MaxRanks = proc.MaxRanks

// ErrCannotFit means that the nodes cannot hold a job under its policy.
var ErrCannotFit = errors.New("cannot fit")

var errTooManyRanks = fmt.Errorf("%w: a job may have at most %d ranks", ErrCannotFit, MaxRanks)

// Node is a node that a job may use.
type Node struct {
	Vpid  proc.Vpid
	Slots int
	Shape Shape
}

// Ranks maps n ranks onto nodes, in their order, as Open MPI does. With n = 0 it
// maps as many as the policy has room for. It takes linear time.
//
// A node without slots gets no rank unless the policy oversubscribes and the
// other nodes are not enough. The exception is [BySeq], for which nodes is a
// hostfile line by line: a node may repeat, and slots are ignored.
//
// Every refusal wraps [ErrCannotFit], except that of a negative n or an invalid
// policy.
func Ranks(nodes []Node, n int, p Policy) (proc.Map, error) {
	if err := p.Validate(); err != nil {
		return proc.Map{}, err
	}
	switch {
	case n < 0:
		return proc.Map{}, fmt.Errorf("rank count %d is negative", n)
	case n > MaxRanks:
		return proc.Map{}, errTooManyRanks
	case len(nodes) == 0:
		return proc.Map{}, fmt.Errorf("%w: there are no nodes", ErrCannotFit)
	}
	mapper := mapOntoSlots
	switch p.By {
	case ByPPR:
		mapper = mapPerNode
	case BySeq:
		mapper = mapInSequence
	}
	daemonOfRank, err := mapper(nodes, n, p)
	if err != nil && p.Wrap { // one round is not enough
		daemonOfRank, err = mapper(nodes, 0, p)
		for rank := 0; err == nil && len(daemonOfRank) < n; rank++ {
			daemonOfRank = append(daemonOfRank, daemonOfRank[rank])
		}
	}
	if err != nil && p.Cores > 1 {
		return proc.Map{}, fmt.Errorf("%w (with PE=%d, a slot needs %[2]d %[3]vs)", err, p.Cores, p.CPU())
	} else if err != nil {
		return proc.Map{}, err
	}
	return proc.NewMap(p.Rank.renumber(daemonOfRank)), nil
}

// mapOntoSlots serves BySlot and ByNode, which differ only in order.
func mapOntoSlots(nodes []Node, n int, p Policy) ([]proc.Vpid, error) {
	slots := 0
	for _, node := range nodes {
		slots += node.room()
	}
	if n == 0 {
		n = slots
	}
	switch {
	case n == 0:
		return nil, noSlots(nodes)
	case n > MaxRanks:
		return nil, errTooManyRanks
	case n > slots && !p.Oversubscribe:
		return nil, fmt.Errorf("%w: %s more than the %s on %s; use --oversubscribe or fewer ranks",
			ErrCannotFit, ranksNeed(n), count(slots, "slot"), count(len(nodes), "node"))
	}
	excess := max(n-slots, 0)
	if p.By == ByNode {
		return dealInTurn(nodes, n, excess > 0), nil
	}
	return fillInOrder(nodes, n, excess), nil
}

// fillInOrder keeps each node's ranks together. The excess over the slots is
// shared evenly, and earlier nodes take the remainder.
func fillInOrder(nodes []Node, n, excess int) []proc.Vpid {
	daemonOfRank := make([]proc.Vpid, 0, n)
	for i, node := range nodes {
		share := node.room() + excess/len(nodes)
		if i < excess%len(nodes) {
			share++
		}
		for range min(share, n-len(daemonOfRank)) {
			daemonOfRank = append(daemonOfRank, node.Vpid)
		}
	}
	return daemonOfRank
}

// dealInTurn gives one rank to each open node in each round. Full nodes are
// dropped, not skipped, so that one large node among many stays linear.
func dealInTurn(nodes []Node, n int, ignoreSlots bool) []proc.Vpid {
	daemonOfRank := make([]proc.Vpid, 0, n)
	open := slices.Clone(nodes)
	for round := 0; len(daemonOfRank) < n; round++ {
		if !ignoreSlots {
			open = slices.DeleteFunc(open, func(node Node) bool { return node.Slots <= round })
		}
		for _, node := range open[:min(len(open), n-len(daemonOfRank))] {
			daemonOfRank = append(daemonOfRank, node.Vpid)
		}
	}
	return daemonOfRank
}

func mapPerNode(nodes []Node, n int, p Policy) ([]proc.Vpid, error) {
	quota := func(node Node) int { return p.PerNode * node.Shape.count(p.Across) }
	roomOn := func(nodes []Node) (room int) {
		for _, node := range nodes {
			room += quota(node)
		}
		return room
	}
	usable := slices.DeleteFunc(slices.Clone(nodes), func(node Node) bool { return node.Slots <= 0 })
	if p.Oversubscribe && (len(usable) == 0 || n > roomOn(usable)) {
		usable = nodes
	}
	room := roomOn(usable)
	if n == 0 {
		n = room
	}
	switch {
	case room == 0:
		return nil, noSlots(nodes)
	case n > MaxRanks:
		return nil, errTooManyRanks
	case n > room:
		return nil, fmt.Errorf("%w: %s more than the %s that %s gives on %s; use more per node or fewer ranks",
			ErrCannotFit, ranksNeed(n), count(room, "place"), p.mapping(), count(len(usable), "node"))
	}
	daemonOfRank := make([]proc.Vpid, 0, n)
	for _, node := range usable {
		share := min(quota(node), n-len(daemonOfRank))
		if share > node.Slots && !p.Oversubscribe {
			return nil, fmt.Errorf("%w: %s puts %s on the node with vpid %d, which has %s; use --oversubscribe or fewer per node",
				ErrCannotFit, p.mapping(), count(share, "rank"), node.Vpid, count(node.Slots, "slot"))
		}
		for range share {
			daemonOfRank = append(daemonOfRank, node.Vpid)
		}
	}
	return daemonOfRank, nil
}

func mapInSequence(lines []Node, n int, _ Policy) ([]proc.Vpid, error) {
	if n == 0 {
		n = len(lines)
	}
	switch {
	case n > MaxRanks:
		return nil, errTooManyRanks
	case n > len(lines):
		return nil, fmt.Errorf("%w: %s more than the %s that seq has to follow; list a host for each rank",
			ErrCannotFit, ranksNeed(n), count(len(lines), "host line"))
	}
	daemonOfRank := make([]proc.Vpid, n)
	for rank := range daemonOfRank {
		daemonOfRank[rank] = lines[rank].Vpid
	}
	return daemonOfRank, nil
}

// room is Slots, bounded so that sums cannot overflow but still pass MaxRanks.
func (node Node) room() int { return min(max(node.Slots, 0), MaxRanks+1) }

func noSlots(nodes []Node) error {
	return fmt.Errorf("%w: there are no slots on %s", ErrCannotFit, count(len(nodes), "node"))
}

func ranksNeed(n int) string {
	if n == 1 {
		return "1 rank needs"
	}
	return fmt.Sprintf("%d ranks need", n)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
