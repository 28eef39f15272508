package daemon

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/store"
)

// contactSample bounds the contact files read to find some other daemon.
const contactSample = 8

// listingTime is how long a sample is kept, for each further contact. Every
// daemon lists them all, which a shared file system must bear.
const listingTime = 5 * time.Millisecond

// addressBook knows where daemons may be: from gossip, the node map and the
// cluster directory. After a restart of everything only the last is current.
type addressBook struct {
	dir    clusterdir.Dir
	self   string
	join   []string
	store  *store.Store
	gossip *membership.Gossip

	mu      sync.Mutex
	sampled []clusterdir.Contact
	expiry  time.Time
}

func (b *addressBook) resolve(member proc.MemberID) []string {
	var node fsm.Node
	b.store.View(func(state *fsm.State) {
		if found := state.Member(member); found != nil {
			node = *found
		}
	})
	addrs := b.gossip.Addrs(member)
	var contacts []clusterdir.Contact
	if node.Name != "" {
		contact, _ := b.dir.Contact(node.Name)
		contacts = append(contacts, contact, clusterdir.Contact{Member: member, Addr: node.Addr, Others: node.Others})
	} else if len(addrs) == 0 {
		contacts = b.find(member)
	}
	for _, contact := range contacts {
		for _, addr := range contact.Addrs() {
			if contact.Member == member && !slices.Contains(addrs, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// find reads contacts until it has a member's. A newcomer looks for those of
// its sample and for the voters, which as a rule come first.
func (b *addressBook) find(member proc.MemberID) []clusterdir.Contact {
	var names []string
	for _, contact := range b.sample() {
		if contact.Member == member {
			names = append(names, contact.Name)
		}
	}
	if names == nil {
		names = b.dir.ContactNames()
	}
	for _, name := range names {
		if contact, err := b.dir.Contact(name); err == nil && contact.Member == member {
			return []clusterdir.Contact{contact}
		}
	}
	return nil
}

// sample reads the first other contact, as the founder's is, and a few at random.
func (b *addressBook) sample() (contacts []clusterdir.Contact) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().Before(b.expiry) {
		return b.sampled
	}
	names := slices.DeleteFunc(b.dir.ContactNames(), func(name string) bool { return name == b.self })
	if len(names) > 1 {
		rand.Shuffle(len(names)-1, func(i, j int) { names[i+1], names[j+1] = names[j+1], names[i+1] })
	}
	for _, name := range names[:min(len(names), contactSample)] {
		if contact, err := b.dir.Contact(name); err == nil {
			contacts = append(contacts, contact)
		}
	}
	b.sampled, b.expiry = contacts, time.Now().Add(time.Duration(len(names)-contactSample)*listingTime)
	return contacts
}

func (b *addressBook) peers() (members []proc.MemberID) {
	// Daemons that start together can gossip among themselves before they find the rest.
	if b.store.SinceContact() > reconnecting {
		contacts := b.sample()
		for _, contact := range contacts[:min(len(contacts), 2)] {
			members = append(members, contact.Member)
		}
	}
	return append(members, b.gossip.Peers()...)
}

func (b *addressBook) expected() []string {
	addrs := slices.Clone(b.join)
	if b.store.SinceContact() > reconnecting {
		addrs = b.seeds()
	}
	b.store.View(func(state *fsm.State) {
		for node := range state.Nodes() {
			if node.State != fsm.Left && node.Name != b.self {
				addrs = append(addrs, node.Addr)
			}
		}
	})
	return addrs
}

func (b *addressBook) seeds() []string {
	addrs := slices.Clone(b.join)
	for _, contact := range b.sample() {
		addrs = append(addrs, contact.Addrs()...)
	}
	return addrs
}

// MachineArch returns what uname -m prints.
func MachineArch() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // cannot fail with a valid buffer
	return unix.ByteSliceToString(name.Machine[:])
}
