package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// copySecret makes a directory that holds only the cluster's secret, as on a
// host with no shared file system.
func (c *cluster) copySecret(name string) string {
	c.t.Helper()
	check(c.t, os.Mkdir(c.path(name), 0o700))
	c.write(name+"/secret", c.secret()+"\n")
	return c.path(name)
}

func (c *cluster) found(name string, flags ...string) *command {
	c.t.Helper()
	founder := c.startDaemon(name, flags...)
	c.await(name+" to answer", func() bool { return c.try("kv", "ls").status == 0 })
	c.awaitNode(name, "up")
	return founder
}

func TestDaemonsStartedByHand(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	daemons := []*command{c.found("first")}
	c.run("kv", "put", "key", "value")
	daemons = append(daemons, c.startDaemon("shared"), c.startDaemon("apart", "--dir", c.copySecret("apart"), "--join", c.node("first").addr()))
	c.awaitVoters()
	equal(t, "value", c.run("kv", "get", "key", "--dir", "apart"), "value")
	c.try("run", "--map-by", "ppr:1:node", "sh", "-c", "muster fence && echo $MUSTER_NODE").expect(0).expectLines("first", "shared", "apart")
	for _, name := range []string{"apart", "first"} {
		c.killDaemon(name)
	}
	c.run("kv", "put", "key", "again", "--dir", "apart")
	c.run("down")
	for _, daemon := range daemons {
		daemon.wait().expect(0)
	}
}

func TestTerminatedDaemonLeavesAtOnceAndMayReturn(t *testing.T) {
	t.Parallel()
	c := up(t, 3, "--node-timeout=1h")
	spare := c.startDaemon("spare")
	c.awaitNode("spare", "up")
	run := c.start("run", "-n", "1", "--host", "spare", "sh", "-c", `trap 'exit 0' TERM; `+idle).awaitOutput("ready", 1)
	spare.signal(syscall.SIGTERM).wait().expect(0)
	run.wait().expect(125, "spare", "left")
	equal(t, "state", c.node("spare").State, "left")
	c.startDaemon("spare")
	c.awaitNode("spare", "up")
	equal(t, "vpid", c.node("spare").Vpid, 3)
}

func TestFirstNodeIsNotSpecial(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	equal(t, "the daemon that clients try first", c.status().AnsweredBy, "node0")
	run := c.start("run", "-n", "1", "--host", "node2", "sh", "-c", "echo before; "+untilReleased+"; echo after").awaitOutput("before", 1)
	c.killNodes("node0")
	c.startDaemon("late")
	c.awaitNode("late", "up")
	c.awaitVoters("node0")
	c.release()
	run.wait().expect(0).expectLines("before", "after")
	c.try("status", "--via", "node0").expect(125, "node0")
}

func TestNodeNames(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.found("w.a.test")
	c.startDaemon("w.b.test")
	c.startDaemon("n1.mgmt", "--alias", "n1.os")
	c.awaitVoters()
	equal(t, "nodes", len(c.nodes()), 3)
	for name, want := range map[string]string{"w.b.test": "w.b.test", "n1.mgmt": "n1.mgmt", "n1.os": "n1.mgmt", "n1": "n1.mgmt"} {
		equal(t, "--via "+name, decode[status](c, "status", "--via", name).AnsweredBy, want)
		c.try("run", "-n", "1", "--host", name, "sh", "-c", "echo $MUSTER_NODE").expect(0).expectLines(want)
	}
	c.try("status", "--via", "w").expect(125, "ambiguous")
	c.try("run", "--host", "w", "true").expect(125, "ambiguous")
}

func TestJoinPassesOverDeadAndForeignAddresses(t *testing.T) {
	t.Parallel()
	c, foreign := up(t, 3), up(t, 1)
	dead := c.node("node2").addr()
	c.killNodes("node2")
	c.startDaemon("late", "--dir", c.copySecret("late"), "--join", strings.Join([]string{dead, foreign.node("node0").addr(), c.node("node1").addr()}, ","))
	c.awaitNode("late", "up")
	equal(t, "nodes of the other cluster", len(foreign.nodes()), 1)
}

func TestDaemonThatTakesAnothersPortIsNotMistakenForIt(t *testing.T) {
	t.Parallel()
	c := up(t, 4)
	old := c.node("node3")
	c.killNodes("node3")
	c.startDaemon("squatter", "--listen", old.addr())
	c.awaitNode("squatter", "up")
	c.try("status", "--via", "node3").expect(125, "node3")
	c.startDaemon("node3")
	c.await("node3 to return", func() bool { return c.node("node3").PID != old.PID })
	c.try("run", "-n", "1", "--host", "node3", "sh", "-c", "echo $MUSTER_NODE").expect(0).expectLines("node3")
}
