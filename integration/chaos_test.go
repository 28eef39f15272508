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
	run := c.try("chaos", "--local", "3", "--duration", "0", "--dir", "kept", "--", "sh", "-c", dropAWrite).expect(1, "the audit failed")
	for _, finding := range []string{"finding: the acknowledged write of once/1 is lost", "finding: the command failed: exit status 3"} {
		if !strings.Contains(run.stdout, finding) {
			t.Errorf("%q is missing from %s", finding, run.stdout)
		}
	}
	c.try("chaos", "--dir", "kept").expect(125, "needs a new directory")
	c.try("chaos", "--local", "2").expect(125, "3 to")
	c.try("chaos", "--faults", "melt").expect(125, "melt", "wipe-node")
	c.try("chaos", "melt", "node1").expect(125, "melt")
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
	c := newCluster(t)
	run := c.start("chaos", "--local", "3", "--faults", "freeze-all", "--node-timeout", "10m")
	c.await("a frozen daemon", func() bool { return slices.ContainsFunc(c.processes(), func(p process) bool { return p.stopped }) })
	equal(t, "it passes", run.signal(syscall.SIGINT).wait().status == 0, false)
	c.expectNoStrays()
	c.expectEmpty(c.tmp())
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
	c.run("chaos", "heal", cut)
	c.await("the link to heal", func() bool { return !isStale(cut) })
	equal(t, "its copy", c.run("kv", "get", "key", "--via", cut), "while cut")

	c.awaitVoters()
	paused := strings.TrimSpace(c.run("chaos", "pause", "head"))
	c.await("another head", func() bool { return c.head() != paused })
	c.run("chaos", "resume", paused)
	c.run("status", "--via", paused)
	c.awaitVoters()
	c.run("chaos", "pause", "node2", "--keeper")
	keeper := c.node("node2").KeeperPID
	c.await("the keeper to stop", func() bool { return stateOf(keeper) == "T" })
	c.run("chaos", "resume", "node2")
	c.awaitVoters()
	deaf := strings.TrimSpace(c.run("chaos", "partition", "head", "--one-way", "in"))
	c.await("a head that can be reached", func() bool { return c.head() != deaf })
	c.run("chaos", "heal", deaf)
	c.awaitVoters()
	c.run("chaos", "kill", "node1")
	c.try("status", "--via", "node1").expect(125)
	c.try("chaos", "kill", "node1").expect(125, "not running")
	c.try("chaos", "kill", "node7").expect(125, "node7")
}
