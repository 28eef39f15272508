package integration

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// halfHeld is a task of 1-20. Those above 10 wait to be released, and exit 0 on SIGTERM.
const halfHeld = `trap 'exit 0' TERM; if [ {} -gt 10 ]; then ` + untilReleased + `; fi; echo {} >>ran; echo {}`

func sweep(flags []string) []string {
	return append([]string{"farm", "--name", "sweep"}, shell("1-20", halfHeld, flags...)...)
}

func (c *cluster) awaitHalfWay(slots int) {
	c.t.Helper()
	c.awaitTasks("1", slots, 10)
}

func (c *cluster) expectEachRanOnce() {
	c.t.Helper()
	equal(c.t, "the tasks that ran to their end", c.sortedLines("ran"), strings.Join(slices.Sorted(slices.Values(lines(seq(1, 20)))), " "))
}

func TestFarmResumesOnOtherNodes(t *testing.T) {
	t.Parallel()
	endings := map[string]func(*cluster, *command){
		"down": func(c *cluster, _ *command) { c.run("down") },
		"SIGTERM": func(c *cluster, farm *command) {
			all := c.processes()
			signalAll(all, syscall.SIGSTOP)
			signalAll(all, syscall.SIGTERM)
			signalAll(all, syscall.SIGCONT)
			farm.wait().expect(143, "state is kept")
		},
		"SIGKILL": func(c *cluster, _ *command) {
			time.Sleep(time.Second) // what the checkpoint may lack
			signalAll(c.processes(), syscall.SIGSTOP)
			killAllUnder(c.root)
		},
	}
	for ending, end := range endings {
		for _, hosts := range []string{"x,y,z", "c", "a,b"} {
			t.Run(ending+"/"+hosts, func(t *testing.T) {
				t.Parallel()
				c := newCluster(t)
				c.env = append(c.env, "MUSTER_DIR="+c.dir)
				farm := c.start(sweep(onHosts("a,b,c"))...)
				c.awaitUp(3)
				c.awaitHalfWay(6)
				end(c, farm)
				c.awaitNoMusters()
				c.release()
				c.run(sweep(onHosts(hosts))...)
				c.expectEachRanOnce()
				c.run("up", "--local", "1")
				equal(t, "the output", c.run("logs", "2"), seq(1, 20))
			})
		}
	}
}

func TestTwoLaunchesOnOneDirectory(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for range 2 { // a new directory, then a stopped cluster's
		first := c.start(append([]string{"up"}, onDistantHosts(t, "a,b")...)...)
		// To the second, the lock is another file, as where flock does not reach other hosts.
		c.tool("sh", "-c", "until rm $0/launch.lock 2>/dev/null; do sleep 0.001; done", c.dir)
		second := c.upWith(onDistantHosts(t, "x,y"))
		winner, loser, nodes := first.wait(), second, "a b"
		if winner.status != 0 {
			winner, loser, nodes = loser, winner, "x y"
		}
		winner.expect(0)
		loser.expect(125, "already running")
		c.expectUp(nodes)
		c.run("down")
	}
}

func awaitGone(c *cluster, processes []process) {
	c.t.Helper()
	c.await("the old processes to stop", func() bool {
		return !slices.ContainsFunc(processes, func(p process) bool { return alive(p.pid) })
	})
}

func TestOldEpochStopsWhenItWakes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.upWith(onDistantHosts(t, "a,b,c")).expect(0)
	c.run("kv", "put", "key", "kept")
	c.awaitCheckpoint("kept")
	c.await("a beat with the last node", func() bool { return fileHas(filepath.Join(c.dir, "launches", "1", "beat"), `"c"`) })
	old := c.processes()
	signalAll(old, syscall.SIGSTOP)
	c.upWith(onHosts("x,y")).expect(0, "do not answer", "resuming from the checkpoint")
	signalAll(old, syscall.SIGCONT)
	awaitGone(c, old)
	c.expectUp("x y")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}

func TestResumeKeepsTheOrderOfNewHosts(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, hosts := range []string{"a,b,c,d,e,f", "z,y,x,w,v,u"} {
		c.upWith(onHosts(hosts)).expect(0)
		c.expectUp(strings.ReplaceAll(hosts, ",", " "))
		c.run("down")
	}
}

func TestJoinAfterAResume(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	spare := c.copySecret("spare")
	for _, host := range []string{"x", "y"} {
		c.run("down")
		c.upWith(onHosts(host)).expect(0, "resuming from the checkpoint")
		daemon := c.startDaemon("spare", "--dir", spare, "--join", c.node(host).addr())
		c.awaitNode("spare", "up")
		c.try("run", "--map-by", "ppr:1:node", "printenv", "MUSTER_NODE").expect(0).expectLines(host, "spare")
		c.run("node", "remove", "spare")
		daemon.wait().expect(0)
	}
}

func TestLogsAreUsedOnlyIfEveryVoterReturns(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.run("kv", "put", "key", "kept")
	c.run("down")
	equal(t, "the checkpoint was used", strings.Contains(c.try("up").expect(0).stderr, "checkpoint"), false)
	c.run("down")
	c.try("up", "--local", "2").expect(0, "resuming from the checkpoint")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}

// A batch job that was suspended for long wakes only to be ended.
func TestDeposedOwnerLeavesItsSuccessorRunning(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	farm := c.start(sweep(append(onDistantHosts(t, "a"), "--dir", c.dir))...)
	c.awaitUp(1)
	c.awaitHalfWay(2)
	c.awaitCheckpoint("sweep")
	old := c.processes()
	signalAll(old, syscall.SIGSTOP)
	c.upWith(onHosts("x")).expect(0)
	farm.signal(syscall.SIGTERM)
	signalAll(old, syscall.SIGCONT)
	farm.wait().expect(143)
	awaitGone(c, old)
	c.expectUp("x")
}
