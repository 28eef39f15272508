package integration

import (
	"syscall"
	"testing"
)

// idle is shell code that says "ready" and then waits, running its traps promptly.
const idle = "echo ready; while :; do sleep 600 & wait $!; done 2> /dev/null"

func TestSignal(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	run := c.start("run", "-n", "3", "sh", "-c",
		`trap 'echo usr1 $MUSTER_RANK' USR1; trap 'echo usr2 $MUSTER_RANK' USR2; trap 'echo hup $MUSTER_RANK' HUP; `+idle).awaitOutput("ready", 3)
	c.run("signal", "1.2", "USR1")
	run.awaitOutput("usr1", 1)
	c.killDaemon("node1") // whose successor must not send it again
	c.run("signal", "1", "SIGHUP")
	run.awaitOutput("hup", 3).signal(syscall.SIGUSR2).awaitOutput("usr2", 3)
	c.run("signal", "1.0", "9")
	run.wait().expect(137, "rank 0").expectLines("ready", "ready", "ready", "usr1 2", "hup 0", "hup 1", "hup 2", "usr2 0", "usr2 1", "usr2 2")
}

func TestInterruptedClientCancelsItsJob(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		c := up(t, 2)
		run := c.start("run", "-n", "3", "sh", "-c", `trap 'echo bye; exit 0' INT TERM; `+idle).awaitOutput("ready", 3)
		run.signal(signal).wait().expect(128+int(signal)).expectLines("ready", "ready", "ready", "bye", "bye", "bye")
		c.expectNoStrays()
		equal(t, "job", c.job("1").State, "cancelled")
	}
}

func TestKilledClientLeavesItsJobRunning(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	run := c.start("run", "-n", "3", "sh", "-c", "echo ready; "+untilReleased+"; echo done").awaitOutput("ready", 3)
	run.signal(syscall.SIGKILL).wait()
	attach := c.start("attach", "1").awaitOutput("ready", 3)
	c.release()
	attach.wait().expect(0).expectLines("ready", "ready", "ready", "done", "done", "done")
}

func TestHandlerFinishesWithinTheGrace(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	run := c.start("run", "-n", "2", "--map-by", "node", "sh", "-c", `trap 'sleep 2 && echo saved; exit 0' TERM; `+idle).awaitOutput("ready", 2)
	c.run("cancel", "1")
	c.expectNoStrays()
	run.wait().expect(143, "cancelled").expectLines("ready", "ready", "saved", "saved")
}

func TestTimeLimitSurvivesAFailover(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	run := c.start("run", "-n", "1", "--timeout", "2s", "sh", "-c", `trap 'echo bye; exit 0' TERM; `+idle).awaitOutput("ready", 1)
	c.killDaemon(c.head())
	run.wait().expect(124, "time limit").expectLines("ready", "bye")
}

func TestCancelledPendingJobNeverStarts(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.detach("sh", "-c", untilReleased)
	id := c.detach("sh", "-c", "echo ran > file")
	c.run("cancel", id)
	c.run("cancel", id)
	c.release()
	c.run("run", "true")
	c.try("wait", id).expect(143, "cancelled")
	equal(t, "the job's file", c.read("file"), "")
}
