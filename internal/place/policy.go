package place

import (
	"fmt"
	"strconv"
	"strings"
)

// Mapper is an order in which ranks are dealt to nodes.
type Mapper uint8

// These numbers are stored in logs and snapshots, and must never change.
const (
	BySlot Mapper = 0 // fill each node in turn
	ByNode Mapper = 1 // deal one rank to each node in turn
	ByPPR  Mapper = 2 // give each node Policy.PerNode consecutive ranks
	BySeq  Mapper = 3 // give each entry of the node list one rank, whatever its slots
)

// Policy says how to map a job's ranks. The zero Policy maps by slot.
type Policy struct {
	By            Mapper `codec:"b"`
	PerNode       int    `codec:"n"` // only for ByPPR
	Oversubscribe bool   `codec:"o"` // a node may get more ranks than it has slots
	// Wrap starts ByPPR or BySeq again from the first node once all have had their
	// turn, as Hydra does. It needs Oversubscribe.
	Wrap bool `codec:"w,omitempty"`
	// Across spreads a node's bound ranks over its NUMA domains or packages. It is only for BySlot.
	Across Binding `codec:"a,omitempty"`
}

// ParsePolicy reads the argument of --map-by in any letter case: slot (or
// nothing), a part of a node as for [ParseBinding], node, seq or ppr:N:node. The
// last two may be followed by ":wrap", and any by ":oversubscribe".
func ParsePolicy(mapBy string) (Policy, error) {
	var p Policy
	var mapper string
	mapper, p.Oversubscribe = strings.CutSuffix(strings.ToLower(mapBy), ":oversubscribe")
	mapper, p.Wrap = strings.CutSuffix(mapper, ":wrap")
	p.Oversubscribe = p.Oversubscribe || p.Wrap
	switch fields, level := strings.Split(mapper, ":"), levelNamed(mapper); {
	case mapper == "" || mapper == "slot" || level == ToCore || level == ToThread:
		p.By = BySlot
	case level != Unbound:
		p.By, p.Across = BySlot, level
	case mapper == "node":
		p.By = ByNode
	case mapper == "seq":
		p.By = BySeq
	case len(fields) == 3 && fields[0] == "ppr" && fields[2] == "node":
		perNode, err := strconv.ParseUint(fields[1], 10, 32)
		if err != nil || perNode < 1 || perNode > MaxRanks {
			return Policy{}, fmt.Errorf("mapping %q: ranks per node must be a number from 1 to %d", mapBy, MaxRanks)
		}
		p.By, p.PerNode = ByPPR, int(perNode)
	default:
		return Policy{}, fmt.Errorf("unknown mapping %q (want slot, core, numa, package, node, seq or ppr:N:node)", mapBy)
	}
	return p, p.Validate()
}

// String returns the policy as [ParsePolicy] reads it.
func (p Policy) String() string {
	var text string
	switch p.By {
	case BySlot:
		if text = "slot"; p.Across != Unbound {
			text = p.Across.String()
		}
	case ByNode:
		text = "node"
	case ByPPR:
		text = fmt.Sprintf("ppr:%d:node", p.PerNode)
	case BySeq:
		text = "seq"
	default:
		text = fmt.Sprintf("Mapper(%d)", p.By)
	}
	if p.Wrap {
		text += ":wrap"
	} else if p.Oversubscribe {
		text += ":oversubscribe"
	}
	return text
}

// Validate checks a policy that did not come from [ParsePolicy].
func (p Policy) Validate() error {
	switch {
	case p.By > BySeq:
		return fmt.Errorf("unknown mapper number %d", p.By)
	case p.By == ByPPR && (p.PerNode < 1 || p.PerNode > MaxRanks):
		return fmt.Errorf("mapping %q: ranks per node must be a number from 1 to %d", p, MaxRanks)
	case p.Wrap && (p.By != ByPPR && p.By != BySeq || !p.Oversubscribe):
		return fmt.Errorf("mapping %q: only seq and ppr can wrap, and they then oversubscribe", p)
	}
	return nil
}
