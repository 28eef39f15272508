package alloc

import (
	"cmp"
	"fmt"
)

// maxEntries is above MaxNodes because a file may name a host once per slot.
const maxEntries = 8 * MaxNodes

// A request gathers the entries of a hostfile or of --host.
type request struct {
	within   *pool // nil: any host will do
	loneName int   // the slots of a name given once with no count; 0: all it has

	tally    tally
	mentions []mentions // parallel to tally.nodes
	sequence []string
	counts   []int
}

// mentions is how a host has been asked for so far.
type mentions struct {
	counted bool // by a number, or by being repeated
	stated  bool
	all     bool
}

func (r *request) add(e entry) error {
	if len(r.sequence)+e.hosts.count > maxEntries {
		return fmt.Errorf("more than %d entries", maxEntries)
	}
	for _, name := range e.hosts.appendNames(nil) {
		if err := r.addHost(name, e); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) addHost(name string, e entry) error {
	if r.within != nil {
		granted, err := r.within.find(name)
		if err != nil {
			return err
		}
		name = granted.Name
	}
	i, err := r.tally.add(Node{Name: name, User: e.user, Port: e.port, Slots: max(e.slots, 1)})
	if err != nil {
		return err
	}
	repeated := i < len(r.mentions)
	if !repeated {
		r.mentions = append(r.mentions, mentions{})
	}
	m := &r.mentions[i]
	switch {
	case m.stated && e.counting == stated:
		return fmt.Errorf("the slots of %s were already set on an earlier line", name)
	case repeated && m.all != (e.counting == allOfIt):
		return fmt.Errorf("%s is asked for both in full and by a count", name)
	}
	m.all = e.counting == allOfIt
	m.stated = m.stated || e.counting == stated
	m.counted = !m.all && (repeated || e.slots > 0)
	r.sequence, r.counts = append(r.sequence, r.tally.nodes[i].Name), append(r.counts, max(e.slots, 1))
	return nil
}

// allocation settles each host's slots, now that all its mentions are known.
func (r *request) allocation() Allocation {
	nodes := r.tally.nodes
	for i, m := range r.mentions {
		switch {
		case m.all:
			nodes[i].Slots = 0
		case !m.counted:
			nodes[i].Slots = r.loneName
		}
		if r.within != nil {
			granted := r.within.nodes[r.within.exact[hostKey(nodes[i].Name)]]
			nodes[i] = narrow(granted, nodes[i], m.counted)
		}
	}
	return Allocation{Nodes: nodes, Sequence: r.sequence, Counts: r.counts}
}

// narrow takes what was asked for out of what was granted. Only a count limits
// a farm: the one slot of a lone name in --host is a rule about ranks.
func narrow(granted, asked Node, counted bool) Node {
	n := granted
	n.User, n.Port = cmp.Or(asked.User, n.User), cmp.Or(asked.Port, n.Port)
	if asked.Slots == 0 {
		return n
	}
	n.Slots = min(asked.Slots, cmp.Or(granted.Slots, asked.Slots))
	n.CPUs = cmp.Or(granted.CPUs, granted.Slots)
	if counted {
		n.CPUs = min(n.CPUs, asked.Slots)
	}
	if n.CPUs == n.Slots {
		n.CPUs = 0
	}
	return n
}
