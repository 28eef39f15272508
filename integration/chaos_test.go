package integration

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

type chaosReport struct {
	Faults           []struct{ Kind, Node string }
	Operations, Jobs int
	Findings         []string
}

func TestASeededChaosRunFindsNothing(t *testing.T) {
	t.Parallel()
	const everyKind = 13
	c := newCluster(t)
	run := c.command("chaos", "--json", "--seed", "3", "--count", strconv.Itoa(everyKind), "--timeline", "timeline.html")
	if os.Geteuid() == 0 {
		for _, dir := range []string{c.root, c.path(), c.tmp()} {
			check(t, os.Chown(dir, nobody, nobody))
		}
		run.asNobody()
	}
	run.start()
	within(3*patience, func() bool { return !run.running() })
	report, kinds := parse[chaosReport](t, run.wait().expect(0).stdout), map[string]bool{}
	for _, fault := range report.Faults {
		kinds[fault.Kind] = true
	}
	if len(report.Findings) > 0 || len(kinds) != everyKind || report.Operations == 0 || report.Jobs < 2 {
		t.Errorf("the run reported %+v", report)
	}
	if page := c.read("timeline.html"); !strings.Contains(page, "<td>kill-daemon<td>node") {
		t.Errorf("the timeline lacks a fault: %s", abridge(page))
	}
	c.expectEmpty(c.tmp())
}

func TestChaosReportsWhatItsCommandBreaks(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const dropAWrite = `until muster kv del once/1; do sleep 0.05; done; exit 3`
	run := c.try("chaos", "--local", "3", "--duration", "0", "--dir", "kept", "--timeline", "kept/chaos.html", "--", "sh", "-c", dropAWrite).expect(1, "the audit failed")
	for _, finding := range []string{"finding: the acknowledged write of once/1 is lost", "finding: the command failed: exit status 3"} {
		if !strings.Contains(run.stdout, finding) {
			t.Errorf("%q is missing from %s", finding, run.stdout)
		}
	}
}

func TestChaosRefusesMistakesBeforeItStarts(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.write("notes", "mine")
	c.try("chaos", "--dir", ".").expect(125, "needs a new directory")
	c.try("chaos", "--", "no-such-program").expect(125, "no-such-program").expectLines()
	c.try("chaos", "--duration", "1h", "--timeline", "nowhere/chaos.html").expect(125, "nowhere/chaos.html")
	c.try("chaos", "--local", "2").expect(125, "3 to")
	c.try("chaos", "--faults", "melt").expect(125, "melt", "wipe-node")
	c.try("chaos", "melt", "node1").expect(125, "melt")
	c.expectEmpty(c.tmp())
}

func TestChaosStrikesUntilItsCommandEnds(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const script = `muster run -n 3 sh -c 'until [ $(muster events | grep -c "new daemon") -ge 3 ]; do sleep 0.2; done; echo survived'`
	run := c.try("chaos", "--local", "3", "--faults", "kill-daemon", "--duration", "1h", "--", "sh", "-c", script).expect(0, "survived")
	equal(t, "it gives the seed", strings.Contains(run.stdout, "0 findings") && strings.Contains(run.stdout, "repeat with --seed"), true)
}

func TestInterruptedChaosLeavesNothing(t *testing.T) {
	t.Parallel()
	for sig, command := range map[syscall.Signal][]string{syscall.SIGINT: nil, syscall.SIGHUP: nil, syscall.SIGTERM: {"sh", "-c", "sleep 600; true"}} {
		c := newCluster(t)
		// The suite itself may be under nohup.
		args := []string{"--default-signal=HUP", executable("muster"), "chaos", "--local", "3", "--faults", "freeze-all", "--node-timeout", "10m", "--"}
		run := c.program("env", append(args, command...)...).start()
		c.await("a frozen daemon", func() bool { return slices.ContainsFunc(c.processes(), func(p process) bool { return p.stopped }) })
		run.signal(sig).wait().expect(128+int(sig), "no audit")
		c.await("every process to go", func() bool { return len(c.processes()) == 0 })
		c.expectEmpty(c.tmp())
	}
}

func TestChaosPipedIntoHeadLeavesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.tool("sh", "-c", "muster chaos --local 3 --faults kill-daemon --duration 1h | head -1")
	c.awaitNoMusters()
	c.expectEmpty(c.tmp())
}

func TestClusterOfAKilledChaosRunEnds(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.start("chaos", "--local", "3", "--faults", "kill-daemon", "--duration", "1h").awaitOutput("kill-daemon", 1).signal(syscall.SIGKILL)
	c.awaitNoMusters()
}

func TestFaultsAreForLocalClustersOnly(t *testing.T) {
	t.Parallel()
	c, _ := startNetwork(t, 3)
	for _, verb := range []string{"kill", "pause", "resume", "partition", "heal"} {
		c.try("chaos", verb, "node1").expect(125, "loopback")
	}
}

func TestSingleFaults(t *testing.T) {
	t.Parallel()
	c := up(t, 3, "--node-timeout=10s")
	isStale := func(name string) bool { return decode[status](c, "status", "--via", name).Stale }
	cut := strings.TrimSpace(c.run("chaos", "partition", "head"))
	c.await("the old head to have no quorum", func() bool { return isStale(cut) })
	c.run("kv", "put", "key", "while cut")
	c.try("kv", "get", "key", "--stale", "--via", cut).expect(1)
	c.run("chaos", "kill", cut, "--only", "daemon")
	equal(t, "the next daemon is cut off too", isStale(cut), true)
	c.try("chaos", "heal", "head").expect(0).expectLines(cut)
	c.await("the link to heal", func() bool { return !isStale(cut) })
	equal(t, "its copy", c.run("kv", "get", "key", "--via", cut), "while cut")

	c.awaitVoters()
	paused := strings.TrimSpace(c.run("chaos", "pause", "head"))
	c.await("another head", func() bool { return c.head() != paused })
	c.try("chaos", "resume", "head").expect(0).expectLines(paused)
	c.run("status", "--via", paused)
	c.awaitVoters()
	c.run("chaos", "pause", "node2", "--keeper")
	keeper := c.node("node2").KeeperPID
	c.await("the keeper to stop", func() bool { return stateOf(keeper) == "T" })
	c.run("chaos", "partition", "node2")
	c.run("chaos", "resume", "node2")
	c.await("it to be cut off", func() bool { return isStale("node2") })
	c.run("chaos", "heal", "node2")
	c.awaitVoters()
	deaf := strings.TrimSpace(c.run("chaos", "partition", "head", "--one-way", "in"))
	c.await("a head that can be reached", func() bool { return c.head() != deaf })
	c.run("chaos", "heal", deaf)
	c.awaitVoters()
	equal(t, "the victim", decode[struct{ Node string }](c, "chaos", "kill", "node1").Node, "node1")
	c.try("status", "--via", "node1").expect(125)
	for _, verb := range []string{"kill", "pause", "resume"} {
		c.try("chaos", verb, "node1").expect(125, "node1 is not running")
	}
	c.try("chaos", "kill", "node7").expect(125, "node7")
}

func TestKilledNodeIsAddedAgainBeforeItIsLost(t *testing.T) {
	t.Parallel()
	c := up(t, 3, "--node-timeout=10m")
	c.try("node", "add", "node1").expect(125, "in the cluster already")
	old := c.node(strings.TrimSpace(c.run("chaos", "kill", "head")))
	c.run("node", "add", old.Name)
	if now := c.node(old.Name); now.State != "up" || now.KeeperPID == old.KeeperPID {
		t.Errorf("%+v became %+v", old, now)
	}
	c.try("run", "-n", "1", "--host", old.Name, "printenv", "MUSTER_NODE").expect(0).expectLines(old.Name)
}
