package proc

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
)

// URI says where a process can be reached.
type URI struct {
	Name  Name
	Addrs []netip.AddrPort
}

// String returns Open MPI's contact URI, such as "0.3;tcp://127.0.0.1:4000".
// Neighbouring addresses of one family that share a port are joined by commas:
// "0.3;tcp://10.0.0.1,10.0.1.1:4000;tcp6://[fd00::1,fd00::2]:4000".
func (u URI) String() string {
	text := u.Name.String()
	for rest := u.Addrs; len(rest) > 0; {
		is4, port := rest[0].Addr().Unmap().Is4(), rest[0].Port()
		var hosts []string
		for len(rest) > 0 && rest[0].Addr().Unmap().Is4() == is4 && rest[0].Port() == port {
			hosts = append(hosts, rest[0].Addr().Unmap().String())
			rest = rest[1:]
		}
		if is4 {
			text += ";tcp://" + strings.Join(hosts, ",")
		} else {
			text += ";tcp6://[" + strings.Join(hosts, ",") + "]"
		}
		text += ":" + strconv.Itoa(int(port))
	}
	return text
}

// ParseURI reads what [URI.String] writes. It also takes "tcp4" for "tcp".
func ParseURI(text string) (URI, error) {
	parts := strings.Split(text, ";")
	name, err := ParseName(parts[0])
	if err != nil {
		return URI{}, fmt.Errorf("URI %s: %w", quote(text), err)
	}
	uri := URI{Name: name}
	for _, endpoint := range parts[1:] {
		addrs, err := parseEndpoint(endpoint)
		if err != nil {
			return URI{}, fmt.Errorf("URI %s: %w", quote(text), err)
		}
		uri.Addrs = append(uri.Addrs, addrs...)
	}
	return uri, nil
}

// parseEndpoint reads "SCHEME://HOST,HOST:PORT".
func parseEndpoint(text string) ([]netip.AddrPort, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	colon := strings.LastIndexByte(rest, ':')
	if colon < 0 || strings.HasSuffix(rest, "]") {
		return nil, fmt.Errorf("%s is not of the form tcp://ADDRESS:PORT", quote(text))
	}
	hosts, version := rest[:colon], 4
	switch scheme {
	case "tcp", "tcp4":
	case "tcp6":
		inner, ok := cutAround(hosts, "[", "]")
		if !ok {
			return nil, fmt.Errorf("IPv6 address %s lacks its brackets", quote(hosts))
		}
		hosts, version = inner, 6
	default:
		return nil, fmt.Errorf("unknown scheme %s (want tcp or tcp6)", quote(scheme))
	}
	port, err := parseDecimal("port", rest[colon+1:], math.MaxUint16)
	if err != nil {
		return nil, err
	}
	var addrs []netip.AddrPort
	for host := range strings.SplitSeq(hosts, ",") {
		addr, err := netip.ParseAddr(host)
		if err != nil || addr.Is4() != (version == 4) {
			return nil, fmt.Errorf("%s is not an IPv%d address", quote(host), version)
		}
		addrs = append(addrs, netip.AddrPortFrom(addr.Unmap(), uint16(port)))
	}
	return addrs, nil
}
