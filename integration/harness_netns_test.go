package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
)

// network is some hosts, each a network namespace, on a bridge in a namespace of
// its own. No route leads out of it.
type network struct {
	t     testing.TB
	hub   string // the bridge's namespace
	hosts []host
}

type host struct{ netns, ip string }

var networks atomic.Int32

// newNetworkCluster starts nothing. Its commands run in the hub, which reaches
// every host; [cluster.dial] cannot be used, as the test itself is outside.
func newNetworkCluster(t testing.TB, hosts int) (*cluster, *network) {
	t.Helper()
	n := newNetwork(t, hosts) // first, so that it outlasts the cluster's `down`
	c := newCluster(t)
	c.netns = n.hub
	return c, n
}

func newNetwork(t testing.TB, hosts int) *network {
	t.Helper()
	needRoot(t)
	needTool(t, "ip", "iproute2")
	needTool(t, "nft", "nftables")
	n := &network{t: t, hub: fmt.Sprintf("muster-test-%d-%d", os.Getpid(), networks.Add(1))}
	n.addNamespace(n.hub)
	n.ip(n.hub, "link add bridge0 type bridge", "address add 192.0.2.254/24 dev bridge0", "link set bridge0 up")
	for i := range hosts {
		h := host{fmt.Sprintf("%s-%d", n.hub, i), fmt.Sprintf("192.0.2.%d", i+1)}
		n.addNamespace(h.netns)
		n.ip(n.hub, fmt.Sprintf("link add port%d type veth peer name eth0 netns %s", i, h.netns), fmt.Sprintf("link set port%d master bridge0 up", i))
		n.ip(h.netns, "address add "+h.ip+"/24 dev eth0", "link set eth0 up")
		n.hosts = append(n.hosts, h)
	}
	return n
}

func (n *network) addNamespace(name string) {
	n.t.Helper()
	if out, err := exec.Command("ip", "netns", "add", name).CombinedOutput(); err != nil {
		skipWithout(n.t, fmt.Sprintf("network namespaces (%s)", strings.TrimSpace(string(out))))
	}
	n.t.Cleanup(func() { n.feed("", "ip", "netns", "delete", name) })
	n.ip(name, "link set lo up")
}

func (n *network) ip(netns string, commands ...string) {
	n.t.Helper()
	n.feed(strings.Join(commands, "\n")+"\n", "ip", "-netns", netns, "-batch", "-")
}

func (n *network) feed(input string, argv ...string) {
	n.t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		n.t.Fatalf("%q: %v\n%s%s", argv, err, input, out)
	}
}

// cut silently drops all that a host sends to others or gets from them.
func (n *network) cut(host int) {
	n.t.Helper()
	n.nft(host, `table inet cut {
		chain input { type filter hook input priority 0; iifname "eth0" drop; }
		chain output { type filter hook output priority 0; oifname "eth0" drop; }
	}`)
}

func (n *network) heal(host int) {
	n.t.Helper()
	n.nft(host, "delete table inet cut")
}

func (n *network) nft(host int, rules string) {
	n.t.Helper()
	n.feed(rules+"\n", inNamespace(n.hosts[host].netns, "nft", "-f", "-")...)
}

// inNamespace returns a command line that becomes argv, with the same pid, in a
// network namespace. With "" that is the test's own.
func inNamespace(netns string, argv ...string) []string {
	if netns == "" {
		return argv
	}
	return append([]string{"ip", "netns", "exec", netns}, argv...)
}

// on returns the same cluster, with its commands running on a host.
func (c *cluster) on(h host) *cluster {
	there := *c
	there.netns = h.netns
	return &there
}

// startDaemons runs a node on each host, named as by --local, and waits for them all.
func (n *network) startDaemons(c *cluster, flags ...string) {
	n.t.Helper()
	for i, h := range n.hosts {
		c.on(h).startDaemon(nodeName(i), append([]string{"--listen", h.ip + ":7000"}, flags...)...)
		c.await(nodeName(i)+" to join", func() bool {
			r := c.try("nodes", "--json")
			return r.status == 0 && len(parse[[]node](n.t, r.stdout)) > i
		})
	}
}
