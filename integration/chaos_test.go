package integration

import (
	"strings"
	"testing"
)

type chaosReport struct {
	Faults           []struct{ Kind, Node string }
	Operations, Jobs int
	Findings         []string
}

func TestASeededChaosRunFindsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	report := decode[chaosReport](c, "chaos", "--seed", "1", "--duration", "15s", "--timeline", "timeline.html")
	if len(report.Findings) > 0 || len(report.Faults) < 2 || report.Operations == 0 || report.Jobs < 2 {
		t.Errorf("the run reported %+v", report)
	}
	if page := c.read("timeline.html"); !strings.Contains(page, "<td>"+report.Faults[1].Kind+"<td>"+report.Faults[1].Node) {
		t.Errorf("the timeline lacks the second fault: %s", abridge(page))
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
	c.try("chaos", "melt", "node1").expect(125, "melt")
}

func TestSingleFaults(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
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
	c.run("chaos", "kill", "node1")
	c.try("status", "--via", "node1").expect(125)
	c.try("chaos", "kill", "node1").expect(125, "not running")
	c.try("chaos", "kill", "node7").expect(125, "node7")
}
