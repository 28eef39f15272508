package daemon

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/store"
	"github.com/muster-hpc/muster/transport"
)

// contactSample bounds the contact files read to find some other daemon.
const contactSample = 8

// addressBook knows where daemons may be: from gossip, the node map and the
// cluster directory. After a restart of everything only the last is current.
type addressBook struct {
	dir    clusterdir.Dir
	self   string
	join   []string
	store  *store.Store
	gossip *membership.Gossip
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
		contacts = append(contacts, contact, clusterdir.Contact{Member: member, Addr: node.Addr})
	} else if len(addrs) == 0 {
		contacts = b.dir.Contacts()
	}
	for _, contact := range contacts {
		if contact.Member == member && !slices.Contains(addrs, contact.Addr) {
			addrs = append(addrs, contact.Addr)
		}
	}
	return addrs
}

// sample reads the first other contact, as the founder's is, and a few at random.
func (b *addressBook) sample() (contacts []clusterdir.Contact) {
	names := slices.DeleteFunc(b.dir.ContactNames(), func(name string) bool { return name == b.self })
	if len(names) > 1 {
		rand.Shuffle(len(names)-1, func(i, j int) { names[i+1], names[j+1] = names[j+1], names[i+1] })
	}
	for _, name := range names[:min(len(names), contactSample)] {
		if contact, err := b.dir.Contact(name); err == nil {
			contacts = append(contacts, contact)
		}
	}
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

// listen opens the port, and returns the address at which peers reach it. A
// daemon that may pick its port keeps its last one if it can.
func (b *addressBook) listen(listen string, config transport.Config) (*transport.Endpoint, string, error) {
	peer := b.somePeer()
	if listen == "" {
		if listen = ":0"; peer != nil && peer.IP.IsLoopback() {
			listen = net.JoinHostPort(peer.IP.String(), "0")
		}
	}
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, "", fmt.Errorf("the address to listen on must be HOST:PORT: %w", err)
	}
	var endpoint *transport.Endpoint
	last, _ := b.dir.Contact(b.self)
	if _, lastPort, err := net.SplitHostPort(last.Addr); err == nil && port == "0" {
		config.Listen = net.JoinHostPort(host, lastPort)
		endpoint, _ = transport.Listen(config)
	}
	if config.Listen = listen; endpoint == nil {
		if endpoint, err = transport.Listen(config); err != nil {
			return nil, "", err
		}
	}
	addr := netip.MustParseAddrPort(endpoint.Addr())
	if addr.Addr().IsUnspecified() {
		addr = netip.AddrPortFrom(outwardAddr(peer), addr.Port())
	}
	return endpoint, addr.String(), nil
}

func (b *addressBook) somePeer() *net.UDPAddr {
	for _, addr := range b.seeds() {
		if peer, err := net.ResolveUDPAddr("udp", addr); err == nil {
			return peer
		}
	}
	return nil
}

func (b *addressBook) seeds() []string {
	addrs := slices.Clone(b.join)
	for _, contact := range b.sample() {
		addrs = append(addrs, contact.Addr)
	}
	return addrs
}

// outwardAddr returns this host's address on the route to peer, or with no peer
// that of its first interface that others could reach.
func outwardAddr(peer *net.UDPAddr) netip.Addr {
	if peer != nil {
		if conn, err := net.DialUDP("udp", nil, peer); err == nil { // sends nothing
			defer conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		}
	}
	var v4, v6 netip.Addr
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			if prefix.Addr().Is4() {
				v4 = cmp.Or(v4, prefix.Addr())
			} else {
				v6 = cmp.Or(v6, prefix.Addr())
			}
		}
	}
	return cmp.Or(v4, v6, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}

// machineArch returns what uname -m prints.
func machineArch() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // cannot fail with a valid buffer
	return unix.ByteSliceToString(name.Machine[:])
}
