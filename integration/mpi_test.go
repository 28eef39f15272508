package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// MPICH spins while it waits, so the tests that use it do not run in parallel.

func TestMPIJobOutlivesItsHead(t *testing.T) {
	needMPI(t, "mpicheck")
	c := up(t, 5)
	run := c.start("run", "-n", "8", "mpicheck", "2")
	c.awaitRunning("1")
	found := decode[rank](c, "lookup", "1.5", "--via", "node3")
	equal(t, "node of rank 5", found.Node, "node2")
	c.awaitWireUp("1", 8)
	c.killDaemon(c.head())
	run.wait().expect(0).expectLines("ok size=8 nodes=4")
}

// awaitWireUp waits until the keys of a job's last rank have passed a fence.
func (c *cluster) awaitWireUp(id string, size int) {
	c.t.Helper()
	c.await("the ranks to exchange keys", func() bool { return c.run("kv", "ls", "--proc", fmt.Sprintf("%s.%d", id, size-1)) != "" })
}

func TestHeadKilledDuringMPIWireUp(t *testing.T) {
	needMPI(t, "mpicheck")
	c := up(t, 5)
	// The others wait in MPI_Init for the last rank, which comes as the head dies.
	run := c.start("run", "-n", "7", "mpicheck", ":", "-n", "1", "sh", "-c", untilReleased+"; exec mpicheck")
	c.awaitRunning("1")
	c.killDaemon(c.head())
	head := c.node(c.head())
	c.freeze(head.PID)
	c.release()
	c.await("the last rank to start", func() bool {
		return !slices.ContainsFunc(c.jobProcesses(""), func(p process) bool { return p.argv[0] != "mpicheck" })
	})
	c.kill(head.PID)
	run.wait().expect(0).expectLines("ok size=8 nodes=4")
}

func TestMPIJobOutlivesTheHeadsWholeNode(t *testing.T) {
	needMPI(t, "mpicheck")
	c := up(t, 5)
	head := c.head()
	run := c.start("run", "-n", "8", "--host", strings.Join(c.othersThan(head), ","), "mpicheck", "2")
	c.awaitRunning("1")
	c.killNodes(head)
	run.wait().expect(0).expectLines("ok size=8 nodes=4")
}

func TestEachDaemonKilledUnderAnMPIJob(t *testing.T) {
	needMPI(t, "mpihold")
	c := up(t, 4)
	run := c.start("run", "-n", "4", "--map-by", "node", "mpihold", "7").awaitOutput("ready", 1)
	before := c.awaitRunning("1")
	for i := range 4 {
		c.killDaemon(nodeName(i))
	}
	if after := c.ranks("1"); !slices.Equal(after, before) {
		t.Errorf("the ranks changed from %+v to %+v", before, after)
	}
	c.release()
	run.wait().expect(7, "rank 0").expectLines("ready size=4", "released size=4")
}

func TestEachOfSevenNodesKilledUnderAnMPIJob(t *testing.T) {
	needMPI(t, "mpihold")
	for i := range 7 {
		victim, restarts := nodeName(i), i%2 == 0
		t.Run(victim, func(t *testing.T) {
			c := up(t, 7, shortTimeout)
			run := c.start("run", "-n", "7", "--map-by", "node", "--restarts", map[bool]string{true: "1", false: "0"}[restarts], "mpihold", "0")
			run.awaitOutput("ready", 1)
			c.killNodes(victim)
			if !restarts {
				run.wait().expect(125, victim)
			} else {
				run.awaitOutput("ready size=7", 2)
				c.release()
				run.wait().expect(0, victim).expectLines("ready size=7", "ready size=7", "released size=7")
			}
			c.expectNoStrays()
		})
	}
}

func TestMPIAbort(t *testing.T) {
	needMPI(t, "mpiabort")
	c := up(t, 2)
	c.try("run", "-n", "4", "mpiabort", "42").expect(42, "rank 3", "MPI_Abort")
	c.expectNoStrays()
}

func TestMPIWorldSpansPrograms(t *testing.T) {
	needMPI(t, "mpicheck")
	c := up(t, 3)
	c.try("run", "--map-by", "node", "-n", "1", "mpicheck", ":", "-n", "4", "mpicheck").expect(0).expectLines("ok size=5 nodes=3")
}
