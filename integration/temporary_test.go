package integration

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func (c *cluster) expectNothingLeft() {
	c.t.Helper()
	if left := c.processes(); len(left) > 0 {
		c.t.Errorf("processes are left: %v", left)
	}
	c.expectEmpty(c.tmp())
	c.expectEmpty(filepath.Dir(c.dir))
	c.expectEmpty(c.path())
}

func TestTemporaryClusterLeavesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.try("run", "--local", "3", "--slots", "1", "sh", "-c", "echo $MUSTER_NODE").expect(0).expectLines("node0", "node1", "node2")
	c.expectNothingLeft()
	for command, status := range map[string]int{
		"run -n 1 true":                     0,
		"run --local 2 false":               1,
		"run --local 2 no-such-program":     127,
		"run --local 2 --slots 1 -n 3 true": 125,
		"run --local 2 --detach true":       125,
	} {
		c.try(strings.Fields(command)...).expect(status)
		c.expectNothingLeft()
	}
}

func TestInterruptedTemporaryClusterLeavesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.start("run", "--local", "3", "-n", "3", "sh", "-c", idle).awaitOutput("ready", 3).signal(syscall.SIGINT).wait().expect(130)
	c.expectNothingLeft()

	starting := c.start("run", "--local", "8", "sleep", "600")
	c.await("the first keeper", func() bool { return len(c.processes()) > 1 })
	starting.signal(syscall.SIGINT).wait().expect(130)
	c.expectNothingLeft()
}

func TestTemporaryClusterOfAKilledClientEndsWithItsJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	run := c.start("run", "--local", "3", "-n", "1", "sh", "-c", "echo ready; "+untilReleased+"; rm released").awaitOutput("ready", 1)
	run.signal(syscall.SIGKILL).wait()
	c.release()
	c.await("the cluster to stop", func() bool { return len(c.processes()) == 0 })
	c.expectNothingLeft()
}

func TestLocalRunLeavesTheRunningClusterAlone(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.try("run", "--local", "2", "--slots", "1", "sh", "-c", "echo $MUSTER_NODE").expect(0).expectLines("node0", "node1")
	equal(t, "jobs", c.run("jobs", "--json"), "[]\n")
}

func TestDetachedJobInANamedDirectory(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	id := c.detach("--local", "3", "--dir", c.dir, "-n", "1", "sh", "-c", untilReleased+"; echo done")
	c.awaitRunning(id)
	c.release()
	c.await("the cluster to stop", func() bool { return len(c.processes()) == 0 })
	c.run("up")
	c.try("attach", id).expect(0).expectLines("done")
}
