package integration

import (
	"strings"
	"testing"
)

func TestGrowAndShrinkUnderAFarm(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	id := c.farm(shell("1-20", halfHeld)...)
	c.awaitHalfWay(4)
	c.run("node", "add", "node[2-3]")
	c.awaitHalfWay(8)
	c.try("node", "add", "node2").expect(125, "already")
	for left := 3; left > 0; left-- {
		head := c.node(c.head())
		c.run("node", "remove", head.Name)
		equal(t, "the state of a removed node", c.node(head.Name).State, "left")
		equal(t, "its keeper is alive", alive(head.KeeperPID), false)
		c.awaitHalfWay(2 * left)
	}
	last := c.head()
	c.try("node", "remove", last).expect(125, "only node")
	c.release()
	c.run("wait", id)
	c.expectEachRanOnce()
	equal(t, "the output", c.run("logs", id), seq(1, 20))
	c.run("down")
	c.run("up")
	c.expectUp(last)
}

func TestDrainLetsWorkFinishAndGivesNoMore(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	id := c.detach("-n", "2", "sh", "-c", untilReleased)
	c.awaitRunning(id)
	drain := c.start("node", "drain", "--wait", "node0")
	c.awaitNode("node0", "draining")
	c.try("run", "printenv", "MUSTER_NODE").expect(0).expectLines("node1", "node1")
	equal(t, "drain --wait is waiting", drain.running(), true)
	c.release()
	c.run("wait", id)
	drain.wait().expect(0)
	c.run("node", "resume", "node0")
	c.try("run", "--map-by", "ppr:1:node", "printenv", "MUSTER_NODE").expect(0).expectLines("node0", "node1")
}

func TestRemovingANodeRestartsItsParallelJob(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	run := c.start("run", "-n", "2", "--restarts", "1", "sh", "-c", "echo $MUSTER_NODE; "+untilReleased).awaitOutput("node0", 2)
	c.run("node", "remove", "node0")
	run.awaitOutput("node1", 2)
	c.release()
	run.wait().expect(0, "node0")
}

func TestForcedDrainWithNoSpare(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	id := c.farm(shell("11-11", strings.Replace(halfHeld, ";", "; : >trapping;", 1))...)
	c.await("the task to set its trap", func() bool { return exists(c.path("trapping")) })
	c.run("node", "drain", "--force", "--wait", "node0")
	c.expectNoStrays()
	equal(t, "pending tasks", c.job(id).Pending, 1)
	c.expectWhy(id, "drained")
	c.release()
	c.run("node", "add", "spare")
	c.run("wait", id)
	equal(t, "the output", c.run("logs", id), "11\n")
}
