package clusterdir

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/proc"
)

// Contact says where a daemon was last listening. It may since have died.
type Contact struct {
	Name    string        `json:"name"`
	Aliases []string      `json:"aliases,omitempty"`
	Member  proc.MemberID `json:"member"`
	Addr    string        `json:"addr"`
	Others  []string      `json:"others,omitempty"` // further addresses
	Launch  uint64        `json:"launch"`
	// Shared is set if the daemon wrote this into the directory that its cluster was launched from.
	Shared bool           `json:"shared"`
	Socket string         `json:"socket"`
	Keeper child.Identity `json:"keeper"`
	Daemon child.Identity `json:"daemon"`
}

// Addrs returns all the addresses of the daemon's port.
func (c *Contact) Addrs() []string { return append([]string{c.Addr}, c.Others...) }

// Dead reports whether the node is provably not running.
func (c *Contact) Dead() bool { return c.Keeper.Local() && !c.Keeper.Alive() && !c.Daemon.Alive() }

// SaveContact publishes a daemon's contact.
func (d Dir) SaveContact(c Contact) error {
	return writeJSON(d.Path("contacts", c.Name), c, volatile)
}

// Contact reads the named daemon's contact.
func (d Dir) Contact(name string) (c Contact, err error) {
	err = readJSON(d.Path("contacts", name), &c)
	return c, err
}

// RemoveContact withdraws a daemon's contact.
func (d Dir) RemoveContact(name string) error { return os.Remove(d.Path("contacts", name)) }

// ContactNames lists the daemons that have a contact, with node2 before node10.
func (d Dir) ContactNames() (names []string) {
	entries, _ := os.ReadDir(d.Path("contacts"))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return names
}

// Contacts reads every contact that can be read.
func (d Dir) Contacts() (contacts []Contact) {
	for _, name := range d.ContactNames() {
		if c, err := d.Contact(name); err == nil {
			contacts = append(contacts, c)
		}
	}
	return contacts
}
