package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestClusterOverSSH(t *testing.T) {
	needMPI(t, "mpihold")
	c, _ := newSSHCluster(t, 3)
	c.run("up", "--hostfile", "hosts")
	c.expectUp("192.0.2.1 192.0.2.2 192.0.2.3")
	copies, _ := filepath.Glob(c.path("host*", "cache", "muster", "*", "*"))
	if len(copies) != 1 || !strings.HasPrefix(copies[0], c.path("host2")) {
		t.Errorf("want the executable copied to the last host alone: %v", copies)
	}
	c.try("run", "--host", "host1", "-n", "1", "hostname").expect(0).expectLines("host1")
	// Over TCP, Debian's MPICH can hang in MPI_Finalize under any launcher, so `down` may have to end this job.
	held := c.command("run", "-n", "3", "--map-by", "node", "mpihold", "0").withEnv("UCX_TLS=tcp", "UCX_NET_DEVICES=eth0", "FI_TCP_IFACE=eth0").start()
	held.awaitOutput("ready size=3", 1)
	c.release()
	held.awaitOutput("released size=3", 1)
	c.run("kv", "put", "key", "kept")
	c.run("down")
	held.wait()
	c.awaitNoMusters()
	for _, pattern := range []string{c.tmp() + "/muster-*", c.path("host*", "muster", "default", "contacts", "*")} {
		if left, _ := filepath.Glob(pattern); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}

	c.run("up")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}

func TestHostThatRefusesSSHIsNamed(t *testing.T) {
	t.Parallel()
	c, _ := newSSHCluster(t, 2)
	c.write("hosts", "192.0.2.1\n192.0.2.2 port=23\n")
	c.try("up", "--hostfile", "hosts").expect(125, "192.0.2.2 did not start", "Connection refused", "--min-nodes")
	c.awaitNoMusters()
	c.try("up", "--hostfile", "hosts", "--min-nodes", "1").expect(0, "192.0.2.2 did not start", "1 of 2")
	c.try("run", "-n", "1", "hostname").expect(0).expectLines("host0")
}

func TestFailedAdditionChangesNothing(t *testing.T) {
	t.Parallel()
	c, _ := newSSHCluster(t, 2)
	c.run("up", "--host", "192.0.2.1")
	c.try("node", "add", "192.0.2.1").expect(125, "already")
	c.expectUp("192.0.2.1")
	before := len(c.musters())
	addInVain := func() {
		c.try("node", "add", "192.0.2.2", "192.0.2.254").expect(125, "192.0.2.254 did not start", "Connection refused")
		c.await("the node that did start to go", func() bool { return len(c.musters()) == before })
	}
	addInVain()
	// Now word of the daemon comes only after the addition has been given up.
	c.standIn("ssh", `said=$(PATH=${PATH#*:} ssh -F `+c.path("ssh_config")+` "$@") && sleep 2; status=$?; echo "$said"; exit $status`)
	addInVain()
	c.run("node", "add", "192.0.2.2")
	c.expectUp("192.0.2.1 192.0.2.2")
}

func TestHostOfAnEarlierEpochJoinsByHand(t *testing.T) {
	t.Parallel()
	c, n := newSSHCluster(t, 1)
	c.run("up", "--host", "localhost", "--iface", "192.0.2.0/24")
	c.run("node", "add", "192.0.2.1")
	c.run("node", "remove", "192.0.2.1")
	c.run("down")
	c.upWith(append(onHosts("x"), "--iface", "bridge0")).expect(0, "resuming from the checkpoint")
	daemon := c.on(n.hosts[0]).start("daemon", "--dir", c.path("host0", "muster", "default"), "--name", "192.0.2.1", "--join", c.node("x").addr())
	c.awaitNode("192.0.2.1", "up")
	c.run("down")
	daemon.wait().expect(0)
}

func TestResumingNeedsANodeThatSeesTheCheckpoint(t *testing.T) {
	t.Parallel()
	c, _ := newSSHCluster(t, 1)
	c.run("up", "--local", "1")
	c.run("kv", "put", "key", "kept")
	c.run("down")
	c.try("up", "--hostfile", "hosts").expect(125, "shared file system")
	c.awaitNoMusters()
	c.run("up", "--host", "192.0.2.1,localhost")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}
