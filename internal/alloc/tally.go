package alloc

import (
	"cmp"
	"fmt"
)

// A tally sums repeated hosts, in order of first appearance.
type tally struct {
	nodes []Node
	index map[string]int // by hostKey
}

// add returns the node's place in the tally.
func (t *tally) add(n Node) (int, error) {
	key := hostKey(n.Name)
	if i, seen := t.index[key]; seen {
		return i, t.nodes[i].merge(n)
	}
	if err := checkName(n.Name); err != nil {
		return 0, err
	}
	if len(t.nodes) == MaxNodes {
		return 0, errTooMany
	}
	if t.index == nil {
		t.index = map[string]int{}
	}
	t.index[key] = len(t.nodes)
	t.nodes = append(t.nodes, n)
	return len(t.nodes) - 1, nil
}

// addCounted adds a host whose slots are still text.
func (t *tally) addCounted(name, count string) error {
	slots, err := parseSlots(count)
	if err != nil {
		return fmt.Errorf("host %s: %w", quote(name), err)
	}
	_, err = t.add(Node{Name: name, Slots: slots})
	return err
}

func (n *Node) merge(again Node) error {
	// A host gets one daemon, so there must be one way to log in to it.
	if n.User != "" && again.User != "" && n.User != again.User {
		return fmt.Errorf("%s is given two users, %s and %s", n.Name, n.User, again.User)
	}
	if n.Port != 0 && again.Port != 0 && n.Port != again.Port {
		return fmt.Errorf("%s is given two ports, %d and %d", n.Name, n.Port, again.Port)
	}
	n.User, n.Port = cmp.Or(n.User, again.User), cmp.Or(n.Port, again.Port)
	if n.CPUs != 0 || again.CPUs != 0 {
		n.CPUs = cmp.Or(n.CPUs, n.Slots) + cmp.Or(again.CPUs, again.Slots)
	}
	if n.Slots += again.Slots; n.Slots > maxSlots {
		return fmt.Errorf("the slots of %s add up to more than %d", n.Name, maxSlots)
	}
	return nil
}
