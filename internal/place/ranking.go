package place

import (
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/proc"
)

// Ranking is an order in which mapped ranks are numbered. It changes neither how
// many a node has, nor the order in which they are seated there.
type Ranking uint8

// These numbers are stored, and must never change.
const (
	AsMapped   Ranking = iota
	RankBySlot         // all of one node's, then the next one's
	RankByNode         // one of each node's in turn
)

func (r Ranking) String() string {
	return map[Ranking]string{RankBySlot: "slot", RankByNode: "node"}[r]
}

// ranking reads the argument of --rank-by.
func (p Policy) ranking(order string) (Ranking, error) {
	switch {
	case p.By == BySeq:
		return 0, errors.New("--rank-by cannot go with a rankfile or a sequence of hosts, which number the ranks")
	case order == "node":
		return RankByNode, nil
	case order == "slot":
		return RankBySlot, nil
	case order != "core" && order != "fill":
		return 0, fmt.Errorf("--rank-by %s is not implemented; use slot, node, core or fill", order)
	case p.Across != Unbound && p.By != ByPPR: // where neighbouring ranks are seated apart
		return 0, fmt.Errorf("--rank-by %s is not implemented for --map-by %v; use --map-by ppr:N:%[2]v", order, p.Across)
	}
	return RankBySlot, nil
}

func (r Ranking) renumber(daemonOfRank []proc.Vpid) []proc.Vpid {
	if r == AsMapped {
		return daemonOfRank
	}
	var shares []Node
	index := map[proc.Vpid]int{}
	for _, vpid := range daemonOfRank {
		if _, seen := index[vpid]; !seen {
			index[vpid], shares = len(shares), append(shares, Node{Vpid: vpid})
		}
		shares[index[vpid]].Slots++
	}
	if r == RankByNode {
		return dealInTurn(shares, len(daemonOfRank), false)
	}
	return fillInOrder(shares, len(daemonOfRank), 0)
}
