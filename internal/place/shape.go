package place

// Shape counts the parts of a node that its daemon may use. The zero Shape is
// one package and NUMA domain, with a core for each slot.
type Shape struct {
	Threads  int `codec:"t"`
	Cores    int `codec:"c"`
	NUMAs    int `codec:"n"`
	Packages int `codec:"p"`
}

// count returns the number of parts of a kind; Unbound stands for the whole node.
func (s Shape) count(level Binding) int {
	switch level {
	case ToThread:
		return max(s.Threads, 1)
	case ToCore:
		return max(s.Cores, 1)
	case ToNUMA:
		return max(s.NUMAs, 1)
	case ToPackage:
		return max(s.Packages, 1)
	}
	return 1
}

// CPUsOf counts what PE is taken from.
func (p Policy) CPUsOf(s Shape) int {
	if p.Threads {
		return s.Threads
	}
	return s.Cores
}

// Offer returns a node as a job of this policy sees it. With PE, it has no
// more slots than ranks can have cores of their own there.
func (p Policy) Offer(node Node) Node {
	if node.Shape == (Shape{}) {
		node.Shape = Shape{Threads: node.Slots, Cores: node.Slots}
	}
	if parts := node.Shape.count(p.Across); p.Cores > 0 {
		node.Slots = min(node.Slots, p.CPUsOf(node.Shape)/parts/p.Cores*parts)
	}
	return node
}
