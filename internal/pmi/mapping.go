package pmi

import (
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/proc"
)

// maxMapping is the longest PMI_process_mapping that does not crash MPICH 4.
const maxMapping = 673

// Mapping returns the value of PMI_process_mapping, from which MPICH learns
// which ranks share a node: "(vector,(FIRST NODE,NODES,RANKS EACH),...)". Nodes
// are numbered in order of their first rank. MPICH repeats the list until every
// rank is placed, so the shortest list that repeats into m is enough.
//
// It returns "" if m is empty or the value would be too long for MPICH 4. The
// key is then reported missing, and MPICH compares host names instead.
func Mapping(m proc.Map) string {
	daemons := m.Expand()
	numbers := make(nodeNumbers)
	text := []byte("(vector")
	for covered := 0; covered < len(daemons); {
		t := leadingTuple(daemons[covered:], numbers)
		text = fmt.Appendf(text, ",(%d,%d,%d)", t.firstNode, t.nodes, t.ranksEach)
		if len(text)+len(")") > maxMapping {
			break
		}
		covered += t.nodes * t.ranksEach
		if slices.Equal(daemons[covered:], daemons[:len(daemons)-covered]) {
			return string(text) + ")"
		}
	}
	return ""
}

// A tuple gives the same number of consecutive ranks to some consecutive nodes.
type tuple struct{ firstNode, nodes, ranksEach int }

// leadingTuple returns the longest tuple that the ranks on daemons start with.
func leadingTuple(daemons []proc.Vpid, numbers nodeNumbers) tuple {
	t := tuple{firstNode: numbers.of(daemons[0]), ranksEach: leadingBlock(daemons)}
	for len(daemons) > 0 && numbers.of(daemons[0]) == t.firstNode+t.nodes && leadingBlock(daemons) == t.ranksEach {
		t.nodes++
		daemons = daemons[t.ranksEach:]
	}
	return t
}

// leadingBlock counts the leading ranks that share a daemon.
func leadingBlock(daemons []proc.Vpid) int {
	length := 1
	for length < len(daemons) && daemons[length] == daemons[0] {
		length++
	}
	return length
}

// nodeNumbers numbers daemons from 0, in the order in which they are asked for.
type nodeNumbers map[proc.Vpid]int

func (numbers nodeNumbers) of(daemon proc.Vpid) int {
	number, known := numbers[daemon]
	if !known {
		number = len(numbers)
		numbers[daemon] = number
	}
	return number
}
