package integration

import (
	"syscall"
	"testing"
)

// elusive is a rank whose children leave its session, lose their parent and
// ignore SIGTERM. It says "ready" once they have.
const elusive = `
	trap '' TERM
	( setsid sh -c 'echo > detached.$MUSTER_RANK; exec sleep 600' > /dev/null 2>&1 & )
	sleep 600 &
	until [ -e detached.$MUSTER_RANK ]; do sleep 0.01; done
	echo ready; ` + untilReleased

func TestNoStrays(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		end    func(*cluster)
		status int
	}{
		"exit":              {(*cluster).release, 0},
		"cancel":            {func(c *cluster) { c.run("cancel", "1") }, 143},
		"down":              {func(c *cluster) { c.run("down") }, 143},
		"rank killed":       {func(c *cluster) { c.kill(c.awaitRunning("1")[1].PID) }, 137},
		"keeper killed":     {func(c *cluster) { c.kill(c.node("node1").KeeperPID) }, 125},
		"keeper terminated": {func(c *cluster) { c.signal(c.node("node1").KeeperPID, syscall.SIGTERM) }, 125},
		"daemon killed, then cancel": {func(c *cluster) {
			c.killDaemon("node1")
			c.run("cancel", "1")
		}, 143},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := up(t, 3)
			run := c.start("run", "-n", "3", "--map-by", "node", "--grace", "200ms", "sh", "-c", elusive).awaitOutput("ready", 3)
			test.end(c)
			run.wait().expect(test.status)
			c.expectNoStrays()
		})
	}
}

func TestKilledKeeperTakesItsDaemonAlong(t *testing.T) {
	t.Parallel()
	c := up(t, 3, "--node-timeout=1h")
	victim := c.node(c.head())
	c.kill(victim.KeeperPID)
	c.await("the daemon to exit", func() bool { return !alive(victim.PID) })
	c.awaitNode(victim.Name, "lost")
	c.try("run", "echo", "ok").expect(0).expectLines("ok", "ok", "ok", "ok")
}

func TestWhatAKilledNodeLeftIsSweptUp(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"up", "down"} {
		c := up(t, 1)
		c.start("run", "-n", "1", "sh", "-c", elusive).awaitOutput("ready", 1)
		victim := c.node("node0")
		c.freeze(victim.KeeperPID)
		c.kill(victim.PID)
		c.kill(victim.KeeperPID)
		if len(c.jobProcesses("")) == 0 {
			t.Fatal("nothing was left to sweep up")
		}
		c.run(command)
		c.expectNoStrays()
	}
}
