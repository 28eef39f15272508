package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestPMIKeysAreReadFromAnyDaemon(t *testing.T) {
	needC(t, "wireup")
	t.Parallel()
	c := up(t, 5)
	run := c.start("run", "-n", "4", "sh", "-c", "wireup && echo wired && "+untilReleased).awaitOutput("wired", 4)
	for i := range 5 {
		equal(t, "rank 3's key on "+nodeName(i), c.run("kv", "get", "card-3-0", "--proc", "1.3", "--via", nodeName(i)), fmt.Sprintf("%0100d%0100d", 3, 0))
	}
	c.try("kv", "get", "card-3-0", "--proc", "1.2").expect(1, "not found")
	c.release()
	run.wait().expect(0).expectLines("ok size=4 rounds=1", "wired", "wired", "wired", "wired")
}

func TestFailoversOnlyDelayPMIFences(t *testing.T) {
	needC(t, "wireup")
	t.Parallel()
	c := up(t, 5)
	run := c.start("run", "-n", "8", "wireup", "300", "2")
	c.awaitRunning("1")
	c.awaitWireUp("1", 8)
	for i := 0; i < 10 && run.running(); i++ {
		c.killDaemon(nodeName(i % 5))
		c.killDaemon(c.head())
	}
	run.wait().expect(0).expectLines("ok size=8 rounds=300")
}

func TestFenceCommand(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	run := c.start("run", "-n", "4", "sh", "-ec", `
		for round in a b; do
			if [ $round$MUSTER_RANK = b3 ]; then `+untilReleased+`; fi
			muster kv put $round/$MUSTER_RANK here > /dev/null
			echo entering
			muster fence
			echo $(muster kv ls $round/)
		done`).awaitOutput("entering", 7)
	c.killDaemon("node0")
	c.killDaemon(c.head())
	equal(t, "ranks past the second fence", strings.Count(run.stdout.String(), "b/"), 0)
	c.release()
	run.wait().expect(0).expectLines(slices.Repeat([]string{"entering", "a/0 a/1 a/2 a/3", "entering", "b/0 b/1 b/2 b/3"}, 4)...)
}

func TestFenceThatARankHasLeftFails(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	for _, deserter := range []string{"1", "2"} { // beside a waiting rank, and alone on its node
		r := c.try("run", "-n", "3", "sh", "-c", "[ $MUSTER_RANK = "+deserter+" ] || muster fence")
		r.expect(1, "rank "+deserter)
	}
}

func TestRankThatSkipsFinalizeFailsItsJob(t *testing.T) {
	t.Parallel()
	up(t, 1).try("run", "-n", "1", "sleep", "600", ":", "-n", "1", "sh", "-c", "echo cmd=init pmi_version=1 >&$PMI_FD; read reply <&$PMI_FD").
		expect(1, "rank 1", "MPI_Finalize")
}
