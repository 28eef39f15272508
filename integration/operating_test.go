package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/proc"
)

func TestFollowedEventsHaveNoGapAcrossFailovers(t *testing.T) {
	t.Parallel()
	type event struct {
		ID            int
		Kind, Message string
	}
	c := up(t, 4)
	follow := c.start("events", "--follow", "--json").awaitOutput("node3 joined", 1)
	for job := 1; job <= 3; job++ {
		c.killDaemon(c.head())
		c.run("run", "true")
		follow.awaitOutput(fmt.Sprintf("job %d done", job), 1)
	}
	c.run("node", "remove", "node3")
	follow.awaitOutput("node3 left", 1)
	followed, listed := lines(follow.stdout.String()), decode[[]event](c, "events")
	kinds := map[string]int{}
	for i, line := range followed {
		equal(t, "a followed event", parse[event](t, line), listed[i])
		equal(t, "its id", listed[i].ID, i+1)
		kinds[listed[i].Kind]++
	}
	if kinds["election"] < 4 || kinds["job"] != 9 || kinds["voters"] < 2 {
		t.Errorf("the kinds of event are %v", kinds)
	}
	equal(t, "the first after 5", decode[[]event](c, "events", "--after", "5")[0].ID, 6)
}

func TestFiltersCompletionAndTheLiveView(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.try("farm", "--array", "1-6", "--host", "node1", "--", "test", "{}", "!=", "5").expect(1)
	c.awaitRunning(c.detach("-n", "3", "--name", "sleeper", "sleep", "600"))

	failed := decode[[]rank](c, "ps", "1", "--state", "failed")
	equal(t, "failed tasks", fmt.Sprint(len(failed), failed[0].Rank), "1 4")
	equal(t, "ranks on node1", decode[[]rank](c, "ps", "2", "--node", "node1")[0].Rank, 2)
	equal(t, "jobs on node2", len(decode[[]job](c, "jobs", "--node", "node2")), 0)
	equal(t, "running jobs", decode[[]job](c, "jobs", "--state", "running,pending")[0].ID, 2)
	equal(t, "the tasks' header", strings.Fields(c.run("ps", "1"))[0], "TASK")
	c.try("jobs", "--state", "asleep").expect(125, "asleep", "cancelled")

	for args, want := range map[string]string{"logs ": "2\trunning sleeper", "status --via ": "node2\tup", "node drain ": "node0\tup", "ps 1 --state ": "failed"} {
		if got := c.run(append([]string{"__complete"}, strings.Split(args, " ")...)...); !strings.Contains(got, want+"\n") {
			t.Errorf("%q completes to %q, without %q", args, got, want)
		}
	}

	watch := c.start("status", "--watch").awaitOutput("sleeper", 1)
	c.run("node", "drain", "node1", "node2")
	watch.awaitOutput("draining: node[1-2]", 1).awaitOutput("node2 is draining", 1)
	if strings.Contains(watch.stdout.String(), "\x1b") {
		t.Error("escape codes went into a pipe")
	}
}

func TestAFetchedMapAgreesWithLookup(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	ranks := c.awaitRunning(c.detach("-n", "5", "--map-by", "node", "sleep", "600"))
	fetched, err := c.dial("").ProcessMap(t.Context(), 1)
	check(t, err)
	c.run("down")
	equal(t, "size", fetched.Size(), 5)
	for _, want := range ranks {
		node, local := fetched.Locate(proc.Rank(want.Rank))
		equal(t, "the place of a rank", fmt.Sprint(node.Name, local), fmt.Sprint(want.Node, want.LocalRank))
	}
	if node, _ := fetched.Locate(5); node != nil {
		t.Errorf("rank 5 is on %s", node.Name)
	}
}

// BenchmarkQueries times whole commands, with a million tasks in the store.
func BenchmarkQueries(b *testing.B) {
	c := up(b, 3)
	c.awaitRunning(c.detach("sleep", "600"))
	c.run("farm", "--detach", "--array", "1-1000000", "--", "true")
	for _, args := range [][]string{{"lookup", "1.5"}, {"lookup", "2.999999"}, {"status"}} {
		b.Run(strings.Join(args, "-"), func(b *testing.B) {
			var times trials
			for b.Loop() {
				times = append(times, c.try(args...).expect(0).cmd.took)
			}
			times.report(b)
		})
	}
}
