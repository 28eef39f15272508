package integration

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var outage = flag.Duration("outage", 0, "hold each partition for this much longer than the tests need")

// drop discards the packets that arrive at a host from another and match an nftables expression.
func (n *network) drop(host int, match string) {
	n.t.Helper()
	n.nft(host, `table inet cut { chain input { type filter hook input priority 0; iifname "eth0" ip saddr != 192.0.2.254 `+match+` drop; }; }`)
}

// separate leaves each side in touch only with itself and with clients, and returns what undoes that.
func (n *network) separate(sides ...[]int) (heal func()) {
	n.t.Helper()
	for _, side := range sides {
		var own []string
		for _, host := range side {
			own = append(own, n.hosts[host].ip)
		}
		for _, host := range side {
			n.drop(host, "ip saddr != { "+strings.Join(own, ", ")+" }")
		}
	}
	return func() {
		time.Sleep(*outage) // in which TCP and gossip give up
		for _, host := range slices.Concat(sides...) {
			n.heal(host)
		}
	}
}

func startNetwork(t *testing.T, hosts int, flags ...string) (*cluster, *network) {
	c, n := newNetworkCluster(t, hosts)
	n.startDaemons(c, flags...)
	c.awaitVoters()
	return c, n
}

// startEverywhere runs a rank on every node, and returns what ends the job and requires that it lost none.
func (c *cluster) startEverywhere(nodes int) (finish func()) {
	c.t.Helper()
	id := c.detach("-n", fmt.Sprint(nodes), "--map-by", "node", "sh", "-c", "until [ -e released ]; do sleep 0.2; done; echo $MUSTER_ATTEMPT")
	c.awaitRunning(id)
	return func() {
		c.t.Helper()
		c.release()
		c.try("attach", id).expect(0).expectLines(slices.Repeat([]string{"0"}, nodes)...)
	}
}

func (c *cluster) expectNoLoss() {
	c.t.Helper()
	if events := c.run("events"); strings.Contains(events, "was lost") {
		c.t.Errorf("a node was lost:\n%s", events)
	}
}

func TestPartitionThatLeavesTheHeadInAMinorityHeals(t *testing.T) {
	t.Parallel()
	c, network := startNetwork(t, 5, shortTimeout)
	var minority, majority []int
	replica := find(c.nodes(), func(n node) bool { return n.Role == "replica" })
	for _, n := range c.nodes() {
		if n.Role == "head" || n.Name == replica.Name {
			minority = append(minority, n.Vpid)
		} else {
			majority = append(majority, n.Vpid)
		}
	}
	ahead := nodeName(majority[0])
	c.run("kv", "put", "key", "before", "--via", replica.Name)
	c.run("kv", "get", "key", "--via", replica.Name)

	heal := network.separate(minority, majority)
	c.run("kv", "put", "key", "during", "--via", ahead)
	c.try("kv", "get", "key", "--via", replica.Name).expect(125, "quorum")
	equal(t, "the minority's copy", c.run("kv", "get", "key", "--stale", "--via", replica.Name), "before")
	c.await("the minority to be lost", func() bool {
		nodes := decode[[]node](c, "nodes", "--via", ahead)
		return nodes[minority[0]].State == "lost" && nodes[minority[1]].State == "lost"
	})
	c.run("run", "--via", ahead, "true")

	heal()
	for i := range network.hosts {
		c.awaitNode(nodeName(i), "up")
		equal(t, "the key on "+nodeName(i), c.run("kv", "get", "key", "--via", nodeName(i)), "during")
	}
	c.awaitVoters()
	c.startEverywhere(5)()
}

func TestPartitionOfEveryNodeWastesNoWork(t *testing.T) {
	t.Parallel()
	c, network := startNetwork(t, 3, "--node-timeout=6s")
	finish := c.startEverywhere(3)
	heal := network.separate([]int{0}, []int{1}, []int{2})
	c.await("every rank to be paused", func() bool {
		return !slices.ContainsFunc(c.jobProcesses(""), func(p process) bool { return !p.stopped && stateOf(p.pid) != "D" })
	})
	heal()
	c.await("a quorum", func() bool { return !c.status().Stale })
	finish()
	c.expectNoLoss()
}

// Raft's connections run from the head, and all others to it.
func TestPartitionOfTheHeadsPortCostsNoNode(t *testing.T) {
	t.Parallel()
	c, network := startNetwork(t, 4, "--node-timeout=6s")
	finish := c.startEverywhere(4)
	deaf := c.node(c.head())
	network.drop(deaf.Vpid, "th dport 7000")
	c.await("another head", func() bool { return c.head() != deaf.Name })
	finish()
	c.expectNoLoss()
}

func TestPacketLossOnlySlowsThings(t *testing.T) {
	t.Parallel()
	c, network := startNetwork(t, 4)
	for i := range network.hosts {
		network.drop(i, "numgen random mod 100 < 10")
	}
	attached := c.start(append([]string{"farm"}, shell("1-100", "echo {} | tee -a ran", "--keep-order")...)...)
	for i := range 12 {
		key := fmt.Sprint("key", i)
		c.run("kv", "put", key, key, "--if-revision", "0", "--via", nodeName(i%4))
		equal(t, key, c.run("kv", "get", key, "--via", nodeName((i+1)%4)), key)
	}
	c.run("run", "-n", "4", "--map-by", "node", "muster", "fence")
	equal(t, "stdout", attached.wait().expect(0).stdout, seq(1, 100))
	equal(t, "runs", len(lines(c.read("ran"))), 100)
	c.expectNoLoss()
}
