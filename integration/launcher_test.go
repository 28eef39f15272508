package integration

import (
	"strings"
	"testing"
)

// The stand-ins note their own arguments, and run the rest as a scheduler would: with no stdin.
func TestSchedulersLaunchCommands(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ name, env, file, tool, words, want string }{
		{"PBS", "PBS_JOBID=x PBS_NODEFILE=nodes", "ash\nash\nbirch\n", "pbsdsh", "3", "-n 0 -- -n 2 --"},
		{"Torque", "PBS_JOBID=x PBS_NODEFILE=nodes PBS_NUM_NODES=2", "ash\nash\nbirch\n", "pbsdsh", "2", "-h ash -h birch"},
		{"LSF", "LSB_JOBID=x LSB_DJOB_HOSTFILE=nodes", "ash\nash\nbirch\n", "blaunch", "1", "ash birch"},
		{"Grid Engine", "JOB_ID=x PE_HOSTFILE=nodes", "ash 2 q UNDEFINED\nbirch 1 q UNDEFINED\n", "qrsh", "4", "-inherit -nostdin -V ash -inherit -nostdin -V birch"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCluster(t)
			c.write("nodes", tc.file)
			c.standIn(tc.tool, `echo " $*" | cut -d ' ' -f 2-$((1+`+tc.words+`)) >>asked; shift `+tc.words+`; exec "$@" </dev/null`)
			c.command("run", "--iface", "lo", "printenv", "MUSTER_NODE").withEnv(strings.Fields(tc.env)...).
				start().wait().expect(0).expectLines("ash", "ash", "birch")
			equal(t, "the arguments", c.sortedLines("asked"), tc.want)
		})
	}
}

// brokenHosts returns the flags for a launcher that fails on hosts named bad-something.
func (c *cluster) brokenHosts(names string) []string {
	c.standIn("reach", `case $1 in bad*) echo "no route to host" >&2; exit 1; esac; shift; exec "$@"`)
	return append(onHosts(names), "--launcher", "reach")
}

func TestMinNodes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	flags := c.brokenHosts("bad1,a,bad2,b")
	c.upWith(flags).expect(125, "bad[1-2] did not start: no route to host", "--min-nodes")
	c.awaitNoMusters()
	c.upWith(append(flags, "--min-nodes", "3")).expect(125, "fewer than the 3")
	c.upWith(append(flags, "--min-nodes", "5")).expect(125, "only 4 nodes")
	c.upWith(append(flags, "--min-nodes", "2")).expect(0, "bad[1-2] did not start", "2 of 4")
	equal(t, "the vpid of b", c.node("b").Vpid, 3)
	c.try("run", "printenv", "MUSTER_NODE").expect(0).expectLines("a", "a", "b", "b")
}

func TestClusters(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.run("run", "--dir", "other", "--local", "1", "true")
	c.run("run", "--local", "1", "true")
	type known struct {
		Dir, State string
		Nodes      int `json:"nodes_up"`
	}
	clusters := decode[[]known](c, "clusters")
	if len(clusters) != 2 || clusters[0] != (known{c.dir, "running", 2}) || clusters[1] != (known{c.path("other"), "stopped", 0}) {
		t.Errorf("got %+v", clusters)
	}
}

func TestHostsThatDoNotStartAreForgotten(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.run("kv", "put", "key", "kept")
	c.run("down")
	c.upWith(c.brokenHosts("bad")).expect(125, "did not start")
	c.run("up")
	c.expectUp("node0 node1")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}

func TestAddedNodeKeepsItsLauncherToItself(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, way := range []string{"usual", "special"} {
		c.standIn(way, `echo `+way+`-$1 >>reached; shift; exec "$@"`)
	}
	expectReached := func(want string) {
		t.Helper()
		equal(t, "the hosts reached", c.sortedLines("reached"), want)
		c.write("reached", "")
	}
	c.run("up", "--host", "a", "--iface", "lo", "--launcher", "usual")
	c.run("node", "add", "b", "--launcher", "special")
	c.run("node", "add", "c")
	expectReached("special-b usual-a usual-c")
	c.run("down")
	c.run("up")
	expectReached("special-b usual-a usual-c")
	c.kill(c.node("b").KeeperPID)
	c.awaitNode("b", "lost")
	c.run("node", "add", "b:3")
	expectReached("special-b")
	c.run("down")
	c.run("up", "--launcher", "usual")
	expectReached("usual-a usual-b usual-c")
}

func TestLoopbackClusterTakesNoLauncher(t *testing.T) {
	t.Parallel()
	up(t, 1).try("node", "add", "b", "--launcher", "env H={host}").expect(125, "loopback", "--iface")
}
