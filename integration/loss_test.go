package integration

import (
	"slices"
	"syscall"
	"testing"
	"time"
)

// sleeper is a rank that says where it is, and has a child in another session.
const sleeper = "setsid sleep 600 & echo $MUSTER_ATTEMPT $MUSTER_RANK $MUSTER_NODE; exec sleep 600"

func (c *cluster) paused(node string) bool {
	processes := c.jobProcesses(node)
	return len(processes) > 0 && !slices.ContainsFunc(processes, func(p process) bool { return !p.stopped })
}

func TestLostNodeFailsItsJob(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	bystander := c.start("run", "-n", "1", "--host", "node0", "sh", "-c", "echo ready; "+untilReleased).awaitOutput("ready", 1)
	run := c.start("run", "-n", "3", "--map-by", "node", "sh", "-c", sleeper).awaitOutput("node", 3)
	c.killNodes("node1")
	run.wait().expect(125, "node1", "lost")
	equal(t, "node1", c.node("node1").State, "lost")
	c.release()
	bystander.wait().expect(0)
	c.expectNoStrays()
}

func TestRestarts(t *testing.T) {
	t.Parallel()
	c := up(t, 5, shortTimeout)
	run := c.start("run", "-n", "2", "--map-by", "node", "--restarts", "1", "sh", "-c", sleeper).awaitOutput("node", 2)
	c.killNodes("node0")
	run.awaitOutput("node", 4)
	equal(t, "attempt", c.ranks("1")[0].Attempt, 1)
	c.awaitVoters("node0")
	c.killNodes("node2")
	run.wait().expect(125, "node0", "attempt 1", "node2").expectLines("0 0 node0", "0 1 node1", "1 0 node1", "1 1 node2")
}

func TestRestartThatCannotFitFails(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	run := c.start("run", "-n", "6", "--restarts", "3", "sh", "-c", sleeper).awaitOutput("node", 6)
	c.kill(c.node("node2").KeeperPID)
	run.wait().expect(125, "node2", "slots")
}

func TestFailedRankIsNotRestarted(t *testing.T) {
	t.Parallel()
	up(t, 1).try("run", "-n", "1", "--restarts", "3", "sh", "-c", "echo $MUSTER_ATTEMPT; exit 3").expect(3).expectLines("0")
}

func TestCutOffNodePausesBeforeItsWorkMoves(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	run := c.start("run", "-n", "1", "--host", "node1,node2", "--restarts", "1", "sh", "-c", sleeper).awaitOutput("0 0 node1", 1)
	daemon := c.node("node1").PID
	c.freeze(daemon)
	c.await("the job to start again", func() bool { return len(c.jobProcesses("node2")) > 0 })
	if !c.paused("node1") {
		t.Fatalf("the first attempt is not paused: %+v", c.jobProcesses("node1"))
	}
	run.awaitOutput("1 0 node2", 1)

	c.signal(daemon, syscall.SIGCONT)
	c.await("the first attempt to be killed", func() bool { return len(c.jobProcesses("node1")) == 0 })
	c.awaitNode("node1", "up")
	c.try("run", "-n", "1", "--host", "node1", "echo", "back").expect(0).expectLines("back")
	equal(t, "job", c.job("1").State, "running")
}

func TestQuorumOutageWastesNoWork(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	run := c.start("run", "-n", "3", "--map-by", "node", "sh", "-c", "echo ready; "+untilReleased+"; echo done $MUSTER_ATTEMPT").awaitOutput("ready", 3)
	before := c.awaitRunning("1")
	frozen := c.nodes()[:2]
	for _, n := range frozen {
		c.freeze(n.PID)
	}
	c.await("every rank to be paused", func() bool {
		return !slices.ContainsFunc(before, func(r rank) bool { return stateOf(r.PID) != "T" && stateOf(r.PID) != "D" })
	})
	time.Sleep(2 * time.Second) // so that the outage outlasts the node timeout
	for _, n := range frozen {
		c.signal(n.PID, syscall.SIGCONT)
	}
	c.release()
	run.wait().expect(0).expectLines("ready", "ready", "ready", "done 0", "done 0", "done 0")
}
