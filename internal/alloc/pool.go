package alloc

import "fmt"

// A pool is the nodes that a later source may pick from.
type pool struct {
	nodes []Node
	from  string           // where they came from, for messages
	exact map[string]int   // by hostKey
	short map[string][]int // the qualified names by first label; made when needed
}

// newPool returns nil if there are no nodes: then any host may be named.
func newPool(nodes []Node, from string) *pool {
	if len(nodes) == 0 {
		return nil
	}
	p := &pool{nodes: nodes, from: from, exact: make(map[string]int, len(nodes))}
	for i, n := range nodes {
		p.exact[hostKey(n.Name)] = i
	}
	return p
}

// find returns the one node that a name fits.
func (p *pool) find(name string) (Node, error) {
	switch fits := p.fits(name); len(fits) {
	case 0:
		return Node{}, fmt.Errorf("%s is not in %s (%s)", name, p.from, quote(FoldHostlist(Names(p.nodes))))
	case 1:
		return p.nodes[fits[0]], nil
	default:
		return Node{}, fmt.Errorf("%s is ambiguous: it fits both %s and %s in %s", name, p.nodes[fits[0]].Name, p.nodes[fits[1]].Name, p.from)
	}
}

// fits lets either side leave out the domain, since schedulers and users often
// differ in that. Names in two different domains are never the same host.
func (p *pool) fits(name string) []int {
	key := hostKey(name)
	if i, ok := p.exact[key]; ok {
		return []int{i}
	}
	if short, qualified := cutDomain(key); qualified {
		if i, ok := p.exact[short]; ok {
			return []int{i}
		}
	}
	return p.withShortName(key)
}

func (p *pool) withShortName(key string) []int {
	if p.short == nil {
		p.short = map[string][]int{}
		for i, n := range p.nodes {
			if short, qualified := cutDomain(hostKey(n.Name)); qualified {
				p.short[short] = append(p.short[short], i)
			}
		}
	}
	return p.short[key]
}

// Names returns the nodes' names, in order.
func Names(nodes []Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return names
}
