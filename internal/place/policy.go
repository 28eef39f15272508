package place

import (
	"errors"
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
	// Across spreads a node's bound ranks over its parts of that kind. With ByPPR,
	// PerNode then counts the ranks on each part.
	Across Binding `codec:"a,omitempty"`
	// Cores is how many each rank is bound to, if the job says: Open MPI's PE.
	Cores int `codec:"c,omitempty"`
	// Threads makes Cores count hardware threads: Open MPI's HWTCPUS.
	Threads bool `codec:"t,omitempty"`
	// Rank numbers the ranks anew, once each node has its share.
	Rank Ranking `codec:"r,omitempty"`
}

// CPU returns what PE counts.
func (p Policy) CPU() Binding {
	if p.Threads {
		return ToThread
	}
	return ToCore
}

// Mappings lists what [ParsePolicy] takes, for messages.
const Mappings = "slot, core, numa, package, node, seq, ppr:N:node or ppr:N:package"

// ParsePolicy reads the argument of --map-by in any letter case: slot (or
// nothing), a part of a node as for [ParseBinding], node, seq, or ppr:N: and node
// or a part. Any of ":PE=N", ":hwtcpus", ":wrap" and ":oversubscribe" may follow,
// and ":rank=" with the argument of --rank-by.
func ParsePolicy(mapBy string) (p Policy, err error) {
	fields := strings.Split(strings.ReplaceAll(strings.ToLower(mapBy), ",", ":"), ":")
	mapper, modifiers := fields[0], fields[1:]
	switch level := levelNamed(mapper); {
	case mapper == "" || mapper == "slot" || level == ToCore || level == ToThread:
	case level != Unbound:
		p.Across = level
	case mapper == "node":
		p.By = ByNode
	case mapper == "seq":
		p.By = BySeq
	case mapper == "ppr" && len(fields) > 2 && (fields[2] == "node" || levelNamed(fields[2]) != Unbound):
		p.By, p.PerNode, p.Across, modifiers = ByPPR, positive(fields[1]), levelNamed(fields[2]), fields[3:]
	default:
		return Policy{}, fmt.Errorf("unknown mapping %q (want %s)", mapBy, Mappings)
	}
	for _, modifier := range modifiers {
		order, isRank := strings.CutPrefix(modifier, "rank=")
		switch cores, isPE := strings.CutPrefix(modifier, "pe="); {
		case isPE:
			p.Cores = positive(cores)
		case isRank:
			if p.Rank, err = p.ranking(order); err != nil {
				return Policy{}, err
			}
		case modifier == "hwtcpus":
			p.Threads = true
		case modifier == "wrap":
			p.Wrap, p.Oversubscribe = true, true
		case modifier == "oversubscribe":
			p.Oversubscribe = true
		default:
			return Policy{}, fmt.Errorf("mapping %q: %q is not implemented (want PE=N, hwtcpus, wrap or oversubscribe)", mapBy, modifier)
		}
	}
	if err := p.check(); err != nil {
		return Policy{}, fmt.Errorf("mapping %q: %w", mapBy, err)
	}
	return p, nil
}

// positive returns -1 for what is no positive number.
func positive(text string) int {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n == 0 {
		return -1
	}
	return int(n)
}

// String returns the policy as [ParsePolicy] reads it.
func (p Policy) String() string {
	text := p.mapping()
	if p.Cores != 0 {
		text += fmt.Sprint(":PE=", p.Cores)
	}
	if p.Threads {
		text += ":hwtcpus"
	}
	if p.Rank != AsMapped {
		text += ":rank=" + p.Rank.String()
	}
	if p.Wrap {
		text += ":wrap"
	} else if p.Oversubscribe {
		text += ":oversubscribe"
	}
	return text
}

func (p Policy) mapping() string {
	switch {
	case p.By == BySlot && p.Across == Unbound:
		return "slot"
	case p.By == BySlot:
		return p.Across.String()
	case p.By == ByNode:
		return "node"
	case p.By == ByPPR && p.Across == Unbound:
		return fmt.Sprintf("ppr:%d:node", p.PerNode)
	case p.By == ByPPR:
		return fmt.Sprintf("ppr:%d:%v", p.PerNode, p.Across)
	case p.By == BySeq:
		return "seq"
	}
	return fmt.Sprintf("Mapper(%d)", p.By)
}

// Validate checks a policy that did not come from [ParsePolicy].
func (p Policy) Validate() error {
	if err := p.check(); err != nil {
		return fmt.Errorf("mapping %q: %w", p, err)
	}
	return nil
}

func (p Policy) check() error {
	switch {
	case p.By > BySeq:
		return fmt.Errorf("unknown mapper number %d", p.By)
	case p.By == ByPPR && (p.PerNode < 1 || p.PerNode > MaxRanks):
		return fmt.Errorf("ranks per node must be a number from 1 to %d", MaxRanks)
	case p.Cores < 0:
		return errors.New("PE must be a number of cores, from 1")
	case p.Wrap && (p.By != ByPPR && p.By != BySeq || !p.Oversubscribe):
		return errors.New("only seq and ppr can wrap, and they then oversubscribe")
	}
	return nil
}

// Binding reads the argument of --bind-to. Without one, ranks are bound to
// what they are mapped to, since the mapping would otherwise mean nothing.
func (p Policy) Binding(bindTo string) (Binding, error) {
	switch {
	case bindTo == "" && p.Cores > 0:
		return p.CPU(), nil
	case bindTo == "":
		return p.Across, nil
	}
	level, err := ParseBinding(bindTo)
	if p.Cores > 0 && level != p.CPU() && level != Unbound {
		return Unbound, fmt.Errorf("PE=%d binds ranks to %vs, so it cannot go with --bind-to %s", p.Cores, p.CPU(), bindTo)
	}
	return level, err
}
