package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// It keeps every core busy, so it does not run beside the tests that depend on timers.
func TestFarmOutlivesItsHeadAndAnotherNode(t *testing.T) {
	const size = 20_000
	c := up(t, 5, shortTimeout)
	attached := c.start("farm", "--array", fmt.Sprint("1-", size), "echo", "{}")
	var dead []string
	for _, share := range []int{size / 10, size / 2} {
		c.awaitJob("1", "progress", func(j job) bool { return j.Done >= share })
		victim := c.head()
		if len(dead) > 0 { // the node with the only other copy of what the first had printed
			c.awaitNode(dead[0], "lost")
			c.awaitVoters(dead...)
			victim = nodeName((c.node(dead[0]).Vpid + 1) % 5)
		}
		if c.job("1").State != "running" {
			t.Fatal("the farm ended too soon")
		}
		c.destroyNodes(victim)
		dead = append(dead, victim)
	}
	attached.wait().expect(0).expectLines(lines(seq(1, size))...)
	tasks := c.tasks("1")
	equal(t, "tasks done", len(slices.DeleteFunc(tasks, func(t task) bool { return t.State != "done" })), size)
	for _, via := range c.othersThan(dead...) {
		equal(t, "logs via "+via, c.run("logs", "1", "--via", via), seq(1, size))
	}
	c.expectNoStrays()
}

func TestLostNodeSpendsNoRetry(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	id := c.farm(shell("0-5", untilReleased+"; echo {}")...)
	c.awaitTasks(id, 6, 0)
	victim := c.tasks(id)[0].Node
	c.destroyNodes(victim)
	c.release()
	c.run("wait", id)
	equal(t, "logs", c.run("logs", id), seq(0, 5))
	c.expectWhy(id+".0", victim+" was lost", "Attempt 1 succeeded")
}

func TestKilledDaemonsRunNothingTwice(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	attached := c.start(append([]string{"farm"}, shell("1-300", "echo {} >> ran; echo {}; sleep 0.02; [ {} != 300 ] || "+untilReleased, "--keep-order")...)...)
	for i := range 3 {
		c.awaitJob("1", "progress", func(j job) bool { return j.Done > 60*i })
		c.killDaemon(c.head())
	}
	c.release()
	equal(t, "stdout", attached.wait().expect(0).stdout, seq(1, 300))
	equal(t, "runs", len(lines(c.read("ran"))), 300)
}

func TestFarmGoesOnAfterDownAndUp(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	id := c.farm(shell("1-12", "trap 'exit 0' TERM; [ {} -le 6 ] || "+untilReleased+"; echo {}")...)
	c.awaitTasks(id, 6, 6)
	c.run("down")
	c.expectNoStrays()
	c.release()
	c.run("up")
	equal(t, "stdout", c.run("attach", id, "--keep-order"), seq(1, 12))
	equal(t, "a finished task ran again", strings.Contains(c.run("why", id+".0"), "Attempt 1"), false)
}

func TestLostNodeUnderAParallelTaskSpendsNoRetry(t *testing.T) {
	t.Parallel()
	c := up(t, 4, shortTimeout)
	id := c.farm(shell("0-1", "echo >> started; "+untilReleased+"; echo {}", "--ranks", "4")...)
	c.await("every rank to start", func() bool { return len(lines(c.read("started"))) == 8 })
	c.destroyNodes("node3")
	c.release()
	c.try("attach", id).expect(0).expectLines("0", "0", "0", "0", "1", "1", "1", "1")
	c.expectNoStrays()
}
