package integration

import (
	"slices"
	"strings"
	"testing"
)

func TestULFMShrinks(t *testing.T) {
	mpishrink := openMPI5.build(t, "mpishrink")
	c := up(t, 3, shortTimeout)
	start := func() *command {
		return c.start("run", "-n", "6", "--on-rank-failure", "continue", mpishrink).awaitOutput("ready", 6)
	}
	ready := slices.Repeat([]string{"ready"}, 6)
	run := start()
	c.kill(c.awaitRunning("1")[3].PID)
	run.wait().expect(137, "rank 3").expectLines(append(ready, "shrunk size=5")...)
	equal(t, "ranks that finished", c.job("1").Done, 5)

	run = start()
	c.killNodes("node2")
	run.wait().expect(125, "node2").expectLines(append(ready, "shrunk size=4")...)
	equal(t, "ranks that finished", c.job("2").Done, 4)
}

func TestLibraryThatCannotContinueFails(t *testing.T) {
	onEach(t, []library{openMPI4}, "mpicheck", func(c *cluster, mpicheck string) {
		c.try("run", "-n", "2", "--on-rank-failure", "continue", mpicheck).expect(1, "only-Open-MPI-5").expectLines()
	})
	onEach(t, []library{mpich4}, "mpihold", func(c *cluster, mpihold string) {
		run := c.start("run", "-n", "3", "--on-rank-failure", "continue", mpihold, "0").awaitOutput("ready", 1)
		c.kill(c.awaitRunning("1")[2].PID)
		c.release()
		run.wait().expect(137, "rank 2")

		run = c.start("run", "--map-by", "node", "--on-rank-failure", "continue", "-n", "1", "sh", "-c", "exit 3", ":",
			"-n", "2", "sh", "-c", "muster fence; exec "+mpihold+" 0") // which only the loss lets them pass
		run.wait().expect(3, "no way to tell")
	})
}

func TestRespawnedRankEndsItsMPIJob(t *testing.T) {
	onEach(t, []library{mpich4, openMPI5}, "mpihold", func(c *cluster, mpihold string) {
		run := c.start("run", "-n", "3", "--on-rank-failure", "respawn", "--restarts", "1", mpihold, "0").awaitOutput("ready", 1)
		c.kill(c.awaitRunning("1")[2].PID)
		if result := run.wait(); !strings.Contains(result.stderr, "no way to tell") && !strings.Contains(result.stderr, "rejoin") {
			c.t.Errorf("the job does not say why it ended: %s", result.stderr)
		}
		equal(c.t, "state", c.job("1").State, "failed")
	})
}

func TestFencesExcuseLostRanks(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	run := c.start("run", "-n", "6", "--on-rank-failure", "continue", "sh", "-ec", `
		muster fence; echo in
		case $MUSTER_RANK in 1) exit 5;; 4|5) sleep 600;; esac
		muster fence; muster fence; echo out`).awaitOutput("in", 6)
	c.await("rank 1 to fail", func() bool { return c.job("1").Failed == 1 })
	c.killNodes("node2")
	run.wait().expect(5, "rank 1")
	equal(t, "ranks past the fences", strings.Count(run.stdout.String(), "out"), 3)
}

func TestRespawn(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	run := c.start("run", "-n", "2", "--map-by", "node", "--on-rank-failure", "respawn", "sh", "-c",
		"echo rank $MUSTER_JOB.$MUSTER_RANK/$MUSTER_SIZE attempt $MUSTER_ATTEMPT; "+untilReleased).awaitOutput("attempt 0", 2)
	first := c.awaitRunning("1")[1]
	c.killNodes(first.Node)
	run.awaitOutput("attempt 1", 1)
	c.await("the new process", func() bool { return c.ranks("1")[1].State == "running" })
	second := c.ranks("1")[1]
	c.kill(second.PID)
	run.awaitOutput("attempt 2", 1)
	for _, via := range c.othersThan() {
		if third := decode[rank](c, "lookup", "1.1", "--via", via); third.Attempt != 2 || third.Node == first.Node || third.Node == second.Node {
			t.Errorf("after %s and %s, %s finds %+v", first.Node, second.Node, via, third)
		}
	}
	c.await("the third process", func() bool { return c.ranks("1")[1].State == "running" })
	third, seat := c.lookUpFacts("1", 1)
	expectKernelAgrees(t, third, seat)
	c.release()
	c.try("wait", "1").expect(0)
	equal(t, "ranks that finished", c.job("1").Done, 2)
	run.wait().expect(0).expectLines("rank 1.0/2 attempt 0", "rank 1.1/2 attempt 0", "rank 1.1/2 attempt 1", "rank 1.1/2 attempt 2")

	c.try("run", "-n", "1", "--on-rank-failure", "respawn", "--restarts", "2", "sh", "-c", "echo $MUSTER_ATTEMPT; exit 4").
		expect(4, "not started again").expectLines("0", "1", "2")
}
