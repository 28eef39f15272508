package daemon

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/transport"
)

// listen opens the port, and returns the addresses at which peers may reach it,
// the likeliest first. A daemon that may pick its port keeps its last one if it can.
func (b *addressBook) listen(options *Options, config transport.Config) (*transport.Endpoint, []string, error) {
	own, err := hostAddrs(options.Iface)
	if err != nil {
		return nil, nil, err
	}
	peer := b.somePeer()
	listen, host := options.Listen, ""
	switch {
	case options.Iface != "":
		host = own[0].String()
	case options.Settings.Loopback, options.Settings.Launch == 0 && peer != nil && peer.IP.IsLoopback():
		host = "127.0.0.1"
	}
	if listen == "" {
		listen = net.JoinHostPort(host, strconv.Itoa(options.Port))
	}
	endpoint, err := b.bind(listen, config)
	if err != nil {
		return nil, nil, err
	}
	bound := netip.MustParseAddrPort(endpoint.Addr())
	if !bound.Addr().IsUnspecified() {
		return endpoint, []string{bound.String()}, nil
	}
	var addrs []string
	for _, ip := range slices.Concat(preferred(options.ReachedAt, peer), own, []netip.Addr{netip.MustParseAddr("127.0.0.1")}) {
		addr := netip.AddrPortFrom(ip, bound.Port()).String()
		if !slices.Contains(addrs, addr) && (len(addrs) == 0 || !ip.IsLoopback()) {
			addrs = append(addrs, addr)
		}
	}
	return endpoint, addrs, nil
}

func (b *addressBook) bind(listen string, config transport.Config) (*transport.Endpoint, error) {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, fmt.Errorf("the address to listen on must be HOST:PORT: %w", err)
	}
	last, _ := b.dir.Contact(b.self)
	if _, lastPort, err := net.SplitHostPort(last.Addr); err == nil && port == "0" {
		config.Listen = net.JoinHostPort(host, lastPort)
		if endpoint, err := transport.Listen(config); err == nil {
			return endpoint, nil
		}
	}
	config.Listen = listen
	return transport.Listen(config)
}

func (b *addressBook) somePeer() *net.UDPAddr {
	for _, addr := range b.seeds() {
		if peer, err := net.ResolveUDPAddr("udp", addr); err == nil {
			return peer
		}
	}
	return nil
}

// preferred returns the address at which the launcher reached this host, and
// the one on the route to a peer, where those are known.
func preferred(reachedAt string, peer *net.UDPAddr) (addrs []netip.Addr) {
	if ip, err := netip.ParseAddr(reachedAt); err == nil && ip.Zone() == "" {
		addrs = append(addrs, ip.Unmap())
	}
	if peer != nil && !peer.IP.IsLoopback() {
		if conn, err := net.DialUDP("udp", nil, peer); err == nil { // sends nothing
			defer conn.Close()
			addrs = append(addrs, conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap())
		}
	}
	return addrs
}

// hostAddrs lists this host's addresses that others could reach, IPv4 first.
// If only is an interface's name or a network, it lists those of that, or fails.
func hostAddrs(only string) (addrs []netip.Addr, _ error) {
	network, _ := netip.ParsePrefix(only)
	interfaces, _ := net.Interfaces()
	for _, iface := range interfaces {
		assigned, _ := iface.Addrs()
		for _, a := range assigned {
			prefix, err := netip.ParsePrefix(a.String())
			ip := prefix.Addr()
			if err != nil || iface.Flags&net.FlagUp == 0 || !ip.IsGlobalUnicast() && (only == "" || !ip.IsLoopback()) {
				continue
			}
			if only == "" || only == iface.Name || network.Contains(ip) {
				addrs = append(addrs, ip)
			}
		}
	}
	if only != "" && len(addrs) == 0 {
		return nil, fmt.Errorf("--iface %s: this host has no such interface or network with an address that is up", only)
	}
	slices.SortStableFunc(addrs, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return addrs, nil
}
