package integration

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func (c *cluster) upLocal(nodes int) {
	c.t.Helper()
	c.run("up", "--local", strconv.Itoa(nodes), "--slots", "2", shortTimeout)
}

// awaitTrouble waits until a node has told the cluster that it cannot keep the log.
func (c *cluster) awaitTrouble(name, cause string) {
	c.t.Helper()
	c.await(name+" to tell of its disk", func() bool { return strings.Contains(c.node(name).Trouble, cause) })
	if events := c.run("events"); !strings.Contains(events, name+" cannot keep the log") {
		c.t.Errorf("no event tells of it:\n%s", events)
	}
}

func (c *cluster) awaitMended(name string) {
	c.t.Helper()
	c.await(name+" to be mended", func() bool { return c.node(name).Trouble == "" })
}

// grow writes more than a log has room for.
func (c *cluster) grow() *command {
	return c.command("kv", "put", "large", "-").withInput(bytes.Repeat([]byte("x"), 1<<20)).start()
}

// expectUndisturbed requires that a job that waits for the release ends well, in its first attempt.
func (c *cluster) expectUndisturbed(id string) {
	c.t.Helper()
	c.release()
	c.run("wait", id)
	equal(c.t, "the attempt", c.ranks(id)[0].Attempt, 0)
}

func TestVoterWithAFullDisk(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		victim string
		nodes  int
	}{"the head": {"node0", 4}, "a follower with no spare": {"node1", 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, victim := newCluster(t), test.victim
			c.mountTmpfs(c.dataDir(victim), "16m")
			c.upLocal(test.nodes)
			id, w := c.detach("sh", "-c", untilReleased), c.startWriter()
			c.awaitRunning(id)
			free := c.fill(c.dataDir(victim))
			c.grow().wait().expect(0)
			c.awaitTrouble(victim, "no space left on device")
			if test.nodes > 3 {
				c.awaitVoters(victim)
			} else if status := c.run("status"); !strings.Contains(status, "tolerates no loss") || !strings.Contains(status, "disk trouble: "+victim) {
				t.Errorf("the status is\n%s", status)
			}
			w.awaitMore()
			w.stop()
			w.expectAllKept()
			c.expectUndisturbed(id)

			free()
			c.awaitMended(victim)
			c.killNodes(find(c.status().Voters, func(name string) bool { return name != victim }))
			c.await("its vote", func() bool { return slices.Contains(c.status().Voters, victim) })
			c.run("kv", "put", "key", "with its log")
		})
	}
}

// Opening a log moves its tail to bolt, which takes space.
func TestDaemonRestartsOnAFullDisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.mountTmpfs(c.dataDir("node1"), "16m")
	c.run("up", "--local", "3", "--slots", "2")
	id := c.detach("sh", "-c", untilReleased)
	c.awaitRunning(id)
	value := bytes.Repeat([]byte("x"), 150<<10)
	c.command("kv", "put", "large", "-").withInput(value).start().wait().expect(0)
	c.await("the value in its tail", func() bool {
		tails, _ := filepath.Glob(filepath.Join(c.dataDir("node1"), "raft-*", "raft.tail"))
		return len(tails) == 1 && fileHas(tails[0], string(value))
	})
	free := c.fill(c.dataDir("node1"))
	c.killDaemon("node1")
	c.awaitTrouble("node1", "no space left on device")
	free()
	c.awaitMended("node1")
	c.expectUndisturbed(id)
	c.await("its vote", func() bool { return slices.Contains(c.status().Voters, "node1") })
	c.killNodes("node2")
	c.run("kv", "put", "key", "with its log")
}

func TestOnlyVoterWaitsOutAFullDisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.mountTmpfs(c.dir, "16m")
	c.upLocal(1)
	id := c.detach("sh", "-c", untilReleased)
	c.awaitRunning(id)
	c.run("kv", "put", "key", "kept")
	free := c.fill(c.dir)
	c.grow().wait().expect(125, "no space left on device")
	equal(t, "a stale read", c.run("kv", "get", "key", "--stale"), "kept")
	free()
	c.head()
	c.grow().wait().expect(0)
	c.expectUndisturbed(id)
}

func TestHeadWithAHungDisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	hang := c.mountDisk(c.dataDir("node0"))
	c.run("up", "--local", "4", "--slots", "2")
	c.await("node0 to be head", func() bool { // as it is, unless a busy machine has held an election
		head := c.head()
		if head != "node0" {
			c.killDaemon(head)
		}
		return head == "node0"
	})
	id, w := c.detach("sh", "-c", untilReleased), c.startWriter()
	c.awaitRunning(id)
	thaw := hang()
	c.awaitTrouble("node0", "the disk has hung")
	c.awaitVoters("node0")
	w.awaitMore()
	w.stop()
	w.expectAllKept()
	thaw()
	c.awaitMended("node0")
	equal(t, "its own log tells", fileHas(filepath.Join(c.dataDir("node0"), "daemon.log"), "the disk has hung"), true)
	c.expectUndisturbed(id)
}

func TestStandbyThatNeverCatchesUpIsPassedOver(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	hang := c.mountDisk(c.dataDir("stuck"))
	c.run("node", "add", "stuck")
	c.run("node", "add", "sound")
	hang()
	dead := c.othersThan(c.head())[0]
	c.killNodes(dead)
	c.awaitVoters(dead, "stuck")
	equal(t, "the head gave it up", c.logged("trying another spare"), true)
}

func TestFarmGoesOnAroundAFullSpool(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	spool := filepath.Join(c.dataDir("node1"), "spool")
	c.mountTmpfs(spool, "256k")
	c.fill(spool)
	// A farm that ends before a node has had three deals blames the tasks.
	id := c.farm(shell("1-200", "[ $MUSTER_NODE = node1 ] || [ -e released ] || sleep 0.2; echo {}")...)
	c.await("node1 to be set aside", func() bool { return strings.Contains(c.run("events"), "sets node1 aside") })
	c.release()
	c.run("wait", id)
	equal(t, "the output", c.run("logs", id), seq(1, 200))
}

func TestDamagedSnapshotIsRefilled(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.run("kv", "put", "key", "needle")
	c.run("down")
	c.upWith(onHosts("a,b,c")).expect(0) // a new epoch's log begins with a snapshot
	victim := c.node("a")
	c.freeze(victim.PID)
	snapshots, _ := filepath.Glob(filepath.Join(victim.DataDir, "raft-*", "snapshots", "*", "state.bin"))
	data, err := os.ReadFile(snapshots[0])
	check(t, err)
	check(t, os.WriteFile(snapshots[0], bytes.ReplaceAll(data, []byte("needle"), []byte("noodle")), 0o600))
	c.signal(victim.PID, syscall.SIGKILL)
	c.await("the node to return", func() bool { return c.node("a").PID != victim.PID })
	equal(t, "it said why", fileHas(filepath.Join(victim.DataDir, "daemon.log"), "is damaged: wrong checksum"), true)
	c.awaitVoters()
	c.killNodes("b")
	equal(t, "its copy", c.run("kv", "get", "key", "--via", "a"), "needle")
}

func TestFiveVotersSurviveTheLossOfTwoAtOnce(t *testing.T) {
	t.Parallel()
	c := up(t, 18)
	equal(t, "tolerates", c.status().Tolerates, 2)
	w := c.startWriter()
	w.awaitMore()
	head := c.head()
	dead := []string{head, find(c.status().Voters, func(name string) bool { return name != head })}
	c.killNodes(dead...)
	w.awaitMore()
	c.await("five healthy voters", func() bool {
		s := c.status()
		return s.Tolerates == 2 && !slices.Contains(s.Voters, dead[0]) && !slices.Contains(s.Voters, dead[1])
	})
	w.stop()
	w.expectAllKept()
}

// As when a file server stalls while the logs are on the nodes' own disks.
func TestJobsOutlastAHungClusterDirectory(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	hang := c.mountDisk(filepath.Join(c.dir, "launches"))
	c.upLocal(3)
	id := c.detach("sh", "-c", untilReleased)
	c.awaitRunning(id)
	thaw := hang()
	c.await("the head to make way", func() bool { return c.logged("use the cluster directory: the disk has hung") })
	c.try("kv", "put", "key", "unvouched").expect(125, "no quorum")
	thaw()
	c.head()
	c.awaitVoters()
	c.expectUndisturbed(id)
}
