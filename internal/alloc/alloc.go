// Package alloc finds out which nodes a user has, and until when: from a batch
// scheduler, a hostfile or --host. It never resolves or contacts a node.
//
// Every name it returns is safe to give to ssh or srun as one argument. Names
// that differ only in letter case are one host, spelt as it first appears.
package alloc

import (
	"context"
	"fmt"
	"os"
	"slices"
)

// MaxNodes bounds an allocation, and the hosts of one hostlist expression.
const MaxNodes = 1 << 20

// Node is one host of an allocation.
type Node struct {
	Name     string
	User     string // to log in as; empty: ssh's own choice
	Port     int    // of its ssh server; 0: ssh's own choice
	Slots    int    // for ranks; 0: the node's cores
	CPUs     int    // for farm tasks; 0: the same as Slots
	HetGroup int    // the first component of a heterogeneous Slurm job that has it
}

// Allocation is the nodes that a user may run on.
type Allocation struct {
	Scheduler Scheduler // whose job we are in, whatever chose the nodes
	Nodes     []Node    // repeats summed, in order of first appearance
	Sequence  []string  // --host, else the hostfile, entry by entry, spelt as in Nodes
	Counts    []int     // of each entry in Sequence; 1 where it gives none
}

// Round returns Sequence with each entry as often as its count says. Once there
// are enough names for a job's ranks, later entries come only once.
func (a Allocation) Round(enough int) (names []string) {
	for i, name := range a.Sequence {
		names = append(names, slices.Repeat([]string{name}, max(min(a.Counts[i], enough-len(names)), 1))...)
	}
	return names
}

// Sources says where to look for nodes.
type Sources struct {
	Env      func(string) string // nil: this process's environment
	Hostfile string              // a path
	Host     string              // the value of --host
	// BareHostIsWhole makes a name in Host that has no count stand for all its slots, not 1.
	BareHostIsWhole bool
	HPCPack         string // the URL of an HPC Pack REST service
}

// Find reads the scheduler's allocation, then the hostfile, then --host. The
// first of them to name nodes is all there is: each later one picks from those
// nodes, in its own order, and may lower their counts but not raise them.
//
// Nodes is empty when nothing names any. Scheduler is set even with an error.
func Find(ctx context.Context, s Sources) (Allocation, error) {
	if s.Env == nil {
		s.Env = os.Getenv
	}
	scheduler := Detect(s.Env)
	nodes, err := s.granted(ctx, scheduler)
	found := Allocation{Nodes: nodes}
	from := fmt.Sprintf("the %s allocation", scheduler.title())
	if s.HPCPack != "" {
		from = "HPC Pack's usable nodes"
	}
	if err == nil && s.Hostfile != "" {
		found, err = readHostfile(s.Hostfile, newPool(found.Nodes, from))
		from = s.Hostfile
	}
	if err == nil && s.Host != "" {
		found, err = parseHostList(s.Host, "--host", newPool(found.Nodes, from), s.BareHostIsWhole)
	}
	if err != nil {
		return Allocation{Scheduler: scheduler}, err
	}
	found.Scheduler = scheduler
	return found, nil
}

// granted returns the nodes that a scheduler offers, if there is one.
func (s Sources) granted(ctx context.Context, scheduler Scheduler) ([]Node, error) {
	switch {
	case s.HPCPack == "":
		return scheduler.nodes(s.Env)
	case scheduler != None && scheduler != HPCPack:
		return nil, fmt.Errorf("--hpcpack cannot be used inside a %s job", scheduler.title())
	}
	nodes, err := hpcPackServiceNodes(ctx, s.HPCPack, s.Env)
	if err != nil {
		return nil, fmt.Errorf("--hpcpack: %w", err)
	}
	return nodes, nil
}
