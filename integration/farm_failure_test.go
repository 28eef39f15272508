package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestRetriesThenRetry(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.tryFarm("0-3", "echo {} >> ran; echo {}.$MUSTER_ATTEMPT; [ -e released ] || [ $MUSTER_ATTEMPT -ge {} ]", "--retries", "1").
		expect(1, "2 of 4 tasks failed", "Task 1.2 ", "Task 1.3 ", "muster logs 1.2").expectLines("0.0", "1.1", "2.1", "3.1")
	c.try("wait", "1").expect(1)
	c.expectWhy("1.1", "Attempt 0 exited with status 1", "Attempt 1 succeeded")
	c.release()
	c.try("retry", "1").expect(0).expectLines("2.2", "3.2")
	equal(t, "logs", c.run("logs", "1"), "0.0\n1.1\n2.2\n3.2\n")
	equal(t, "runs", c.sortedLines("ran"), "0 1 1 2 2 2 3 3 3")
}

func TestEachFailureOfATaskIsNamed(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.write("commands", "exit 3\nkill -9 $$\nno-such-program\ntrap 'exit 0' TERM; sleep 600 & wait\n")
	c.try("farm", "--timeout", "1s", "--commands", "commands").expect(1, "status 3", "SIGKILL", "no-such-program", "time limit of 1s")
	for i, task := range c.tasks("1") {
		equal(t, "outcome", fmt.Sprintln(task.State, *task.ExitCode, task.Attempts), fmt.Sprintln("failed", []int{3, 137, 127, 124}[i], 1))
	}
	c.try("farm", "--array", "1", "no-such-program").expect(1, "status 127")
	c.expectNoStrays()
}

func TestMaxFailsStopsTheFarm(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.tryFarm("1-100000", "false", "--max-fails", "5").expect(1, "limit of 5")
	if j := c.job("1"); j.State != "failed" || j.Failed < 5 || j.Failed > 200 {
		t.Errorf("got %+v", j)
	}
}

func TestInterruptedFarmLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	attached := c.start(append([]string{"farm"}, shell("1-9", elusive, "--grace", "200ms")...)...)
	c.awaitTasks("1", 4, 0)
	attached.signal(syscall.SIGINT).wait().expect(1, "cancelled")
	c.expectNoStrays()
	c.release()
	c.try("retry", "1").expect(0).expectLines(strings.Fields(strings.Repeat("ready ", 9))...)
}

func TestNodeThatFailsEverythingIsSetAside(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]struct{ array, sleep string }{"short": {"1-300", "0.01"}, "long": {"1-40", "0.3"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := up(t, 3)
			c.tryFarm(work.array, "[ $MUSTER_NODE != node1 ] && sleep "+work.sleep).expect(0, "node1 was set aside")
		})
	}
}

func TestFailingTasksAreNotBlamedOnANode(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.tryFarm("1-300", "[ {} -le 100 ] || [ {} -gt 200 ]").expect(1, "100 of 300 tasks failed")
}

func TestTaskThatKillsNodesFailsInTheEnd(t *testing.T) {
	t.Parallel()
	c := up(t, 6, shortTimeout)
	c.tryFarm("0-59", "[ {} != 20 ] || kill -9 $PPID; sleep 0.05").expect(1, "1 of 60 tasks failed", "Task 1.20 ", "3 nodes were lost")
	equal(t, "nodes left", len(c.othersThan()), 3)
	c.expectNoStrays()
}

func TestSignalReachesOneTask(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	id := c.farm(shell("0-1", "trap 'echo {} heard; exit' USR1; echo >> ready; "+untilReleased)...)
	c.await("both traps", func() bool { return c.read("ready") == "\n\n" })
	c.run("signal", id+".1", "USR1")
	c.awaitJob(id, "one task ended", func(j job) bool { return j.Done+j.Failed == 1 })
	c.release()
	equal(t, "stdout", c.try("attach", id).stdout, "1 heard\n")
}
