package integration

import (
	"fmt"
	"strings"
	"testing"
)

func TestDaemonsFormAClusterFromAPortAndAHostfile(t *testing.T) {
	t.Parallel()
	c, n := newNetworkCluster(t, 3)
	c.write("hosts", "192.0.2.1:1\n192.0.2.2:2\n192.0.2.3:3\n")
	start := func(i int, dir string) *command {
		return c.on(n.hosts[i]).start("daemon", "--dir", dir, "--name", n.hosts[i].ip, "--port", "7000", "--hostfile", "hosts")
	}
	first := start(0, c.dir)
	c.awaitUp(1)
	second, third := c.copySecret("second"), c.copySecret("third")
	daemons := []*command{first, start(2, third), start(1, second)}
	c.awaitUp(3)
	c.awaitVoters()
	for i, node := range c.nodes() {
		equal(t, "a node", fmt.Sprint(node.Vpid, node.Slots, " ", node.addr()), fmt.Sprint(i, i+1, " ", n.hosts[i].ip+":7000"))
	}
	c.run("kv", "put", "key", "kept")
	c.run("down")
	for _, daemon := range daemons {
		daemon.wait().expect(0)
	}

	daemons = []*command{start(1, second), start(2, third), start(0, c.dir)}
	c.awaitUp(3)
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
	c.run("down")
	for _, daemon := range daemons {
		daemon.wait().expect(0)
	}
}

// inNamespaces returns the flags that start a node h0, h1 and so on in each host's namespace.
func (n *network) inNamespaces(c *cluster) []string {
	c.standIn("enter", `host=$1; shift; exec ip netns exec `+n.hub+`-${host#h} "$@"`)
	return []string{"--host", fmt.Sprintf("h[0-%d]", len(n.hosts)-1), "--launcher", "enter"}
}

func TestIfaceChoosesTheNetwork(t *testing.T) {
	t.Parallel()
	c, n := newNetworkCluster(t, 3)
	for i, h := range n.hosts {
		n.ip(h.netns, fmt.Sprintf("address add 2001:db8::%d/64 dev eth0 nodad", i+1))
	}
	n.ip(n.hub, "address add 2001:db8::ff/64 dev bridge0 nodad")
	hosts := n.inNamespaces(c)
	c.upWith(append(hosts, "--iface", "ib0")).expect(125, "h[0-2] did not start", "--iface ib0")
	for iface, prefix := range map[string]string{"eth0": "192.0.2.", "2001:db8::/64": "[2001:db8::"} {
		c.upWith(append(hosts, "--iface", iface, "--port", "7000")).expect(0)
		for _, node := range c.nodes() {
			if !strings.Contains(node.URI, prefix) || !strings.HasSuffix(node.URI, ":7000") {
				t.Errorf("with --iface %s, %s is at %s", iface, node.Name, node.URI)
			}
		}
		c.try("run", "printenv", "MUSTER_NODE").expect(0).expectLines("h0", "h1", "h2")
		c.run("down")
	}
}

// Every host's first address is the same, as that of a container bridge is.
func TestHostsWithAnAddressThatLeadsNowhere(t *testing.T) {
	t.Parallel()
	c, n := newNetworkCluster(t, 3)
	for i, h := range n.hosts {
		n.ip(h.netns, "address flush dev eth0", "address add 198.51.100.1/32 dev eth0",
			fmt.Sprintf("address add 203.0.113.%d/32 dev eth0", i+1), "address add "+h.ip+"/24 dev eth0")
	}
	c.upWith(n.inNamespaces(c)).expect(0)
	c.killDaemon(c.head())
	c.try("run", "printenv", "MUSTER_NODE").expect(0).expectLines("h0", "h1", "h2")
}

func TestLaunchedNodesAreFoundByEitherName(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	flags := onDistantHosts(t, "w.a.test,w.b.test,n1.mgmt")
	c.standIn("reach", `exec unshare --uts sh -c 'hostname "$0"; exec "$@"' "$(echo "$1" | sed s/mgmt/os/)" env "LAUNCHED_FOR=$@"`)
	c.upWith(append(flags, "--launcher", "reach")).expect(0)
	for _, name := range []string{"n1.mgmt", "n1.os", "n1"} {
		c.try("run", "--host", name, "-n", "1", "printenv", "MUSTER_NODE").expect(0).expectLines("n1.mgmt")
	}
	c.try("node", "drain", "w").expect(125, "ambiguous")
}

func TestNodesOutOfReachDoNotSpoilTheDirectory(t *testing.T) {
	t.Parallel()
	c, n := newNetworkCluster(t, 1)
	n.ip(n.hosts[0].netns, "address add 198.51.100.1/24 dev eth0")
	c.upWith(append(n.inNamespaces(c), "--iface", "198.51.100.0/24")).expect(125, "h0 started, but cannot be reached")
	c.awaitNoMusters()
	c.run("up", "--local", "1")
}

func TestDaemonRefusesAHostListThatItCannotUse(t *testing.T) {
	t.Parallel()
	newCluster(t).try("daemon", "--listen", "127.0.0.1:0", "--host", "127.0.0.1,127.0.0.2").expect(125, "--port")
}
