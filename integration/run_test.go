package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.write("not-executable", "true\n")
	for _, test := range []struct {
		args     []string
		status   int
		mentions []string
	}{
		{[]string{"-n", "4", "true"}, 0, nil},
		{[]string{"-n", "4", "sh", "-c", `[ $MUSTER_RANK = 2 ] && exit 3; sleep 600`}, 3, []string{"rank 2", "node1", "status 3"}},
		{[]string{"-n", "4", "sh", "-c", `[ $MUSTER_RANK = 1 ] && kill -9 $$; sleep 600`}, 137, []string{"rank 1", "SIGKILL"}},
		{[]string{"-n", "4", "--timeout", "200ms", "sleep", "600"}, 124, []string{"time limit"}},
		{[]string{"-n", "5", "true"}, 125, []string{"5 ranks", "4 slots"}},
		{[]string{"-n", "4", "./not-executable"}, 126, []string{"not-executable"}},
		{[]string{"-n", "4", "no-such-program"}, 127, []string{"no-such-program"}},
		{[]string{"-n", "3", "sleep", "600", ":", "-n", "1", "./no-such-file"}, 127, []string{"no-such-file"}},
	} {
		c.try(append([]string{"run"}, test.args...)...).expect(test.status, test.mentions...).expectLines()
		c.expectNoStrays()
	}
}

func TestWaitAndAttachExitAsTheJobDid(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	id := c.detach("-n", "1", "--name", "three", "sh", "-c", "echo before; "+untilReleased+"; echo after; exit 3")
	equal(t, "id", id, "1")
	wait, attach := c.start("wait", id), c.start("attach", id).awaitOutput("before", 1)
	equal(t, "job", c.job(id).State, "running")
	c.release()
	wait.wait().expect(3).expectLines()
	equal(t, "attached output", attach.wait().expect(3).stdout, "before\nafter\n")
	c.try("wait", id).expect(3)
	c.try("attach", id).expect(3).expectLines("before", "after")
	equal(t, "job", c.job(id), job{ID: 1, Name: "three", Kind: "run", State: "failed", Total: 1, Failed: 1})
	if code := c.ranks(id)[0].ExitCode; code == nil || *code != 3 {
		t.Errorf("exit_code is %v, want 3", code)
	}
}

func TestRankEnvironment(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.command("up", "--local", "2", "--slots", "2").withEnv("CUDA_VISIBLE_DEVICES=the-nodes", "ONLY_AT_UP=1").start().wait().expect(0)
	check(t, os.Mkdir(c.path("with space"), 0o700))
	run := c.command("run", "-n", "3", "sh", "-c", `test -d "$MUSTER_TMPDIR" && env > env.$MUSTER_RANK`).
		withEnv("MINE=a b=c", "CUDA_VISIBLE_DEVICES=mine", "SLURM_NTASKS=99", "PMI_RANK=99", "PMIX_RANK=99", "MUSTER_RANK=99")
	run.Dir = c.path("with space")
	run.start().wait().expect(0)

	var scratch []string
	for i := range 3 {
		p := process{env: lines(c.read(fmt.Sprintf("with space/env.%d", i)))}
		for name, want := range map[string]string{
			"MUSTER_DIR": c.dir, "MUSTER_JOB": "1", "MUSTER_RANK": fmt.Sprint(i), "MUSTER_SIZE": "3", "MUSTER_ATTEMPT": "0",
			"MUSTER_LOCAL_RANK": fmt.Sprint(i % 2), "MUSTER_NODE": nodeName(i / 2), "PMI_RANK": fmt.Sprint(i),
			"MINE": "a b=c", "CUDA_VISIBLE_DEVICES": "the-nodes", "SLURM_NTASKS": "", "ONLY_AT_UP": "",
		} {
			equal(t, fmt.Sprintf("%s of rank %d", name, i), p.getenv(name), want)
		}
		if got := p.getenv("PMIX_RANK"); got != "" { // a script gets one only where there is a libpmix
			equal(t, "PMIX_RANK", got, fmt.Sprint(i))
		}
		scratch = append(scratch, p.getenv("MUSTER_TMPDIR"))
	}
	if scratch[0] != scratch[1] || scratch[0] == scratch[2] {
		t.Errorf("want one MUSTER_TMPDIR for each node, got %q", scratch)
	}
	if _, err := os.Stat(scratch[0]); err == nil {
		t.Errorf("%s outlasts its job", scratch[0])
	}
}

func TestArgumentsReachRanksUnchanged(t *testing.T) {
	t.Parallel()
	args := []string{"", "a b", "$HOME", "--json", "-n", ":", "\xff"}
	got := up(t, 1).run(append([]string{"run", "-n", "1", "--", "printf", `%s\n`}, args...)...)
	equal(t, "arguments", got, strings.Join(args, "\n")+"\n")
}

func TestMapping(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	for flags, nodes := range map[string]string{
		"":                                      "001122",
		"-n 3":                                  "001",
		"-n 5 --map-by node":                    "01201",
		"--map-by ppr:1:node":                   "012",
		"-n 9 --oversubscribe":                  "000111222",
		"--host node2,node0:1":                  "220",
		"--map-by seq --host node2,node0,node2": "202",
	} {
		var want []string
		for i, digit := range nodes {
			want = append(want, fmt.Sprintf("%d node%c", i, digit))
		}
		args := slices.Concat([]string{"run"}, strings.Fields(flags), []string{"sh", "-c", "echo $MUSTER_RANK $MUSTER_NODE"})
		c.try(args...).expect(0).expectLines(want...)
	}
}

func TestSeveralPrograms(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.try("run", "-n", "1", "sh", "-c", "echo master $MUSTER_RANK/$MUSTER_SIZE", ":", "-n", "2", "sh", "-c", "echo worker $MUSTER_RANK/$MUSTER_SIZE").
		expect(0).expectLines("master 0/3", "worker 1/3", "worker 2/3")
	for i, r := range c.ranks("1") {
		equal(t, "app", r.App, min(i, 1))
	}
}

func TestLookupFromAnyDaemon(t *testing.T) {
	t.Parallel()
	c := up(t, 5)
	c.awaitRunning(c.detach("-n", "1", "--host", "node1", "sleep", "600"))
	id := c.detach("-n", "4", "sleep", "600")
	pid := c.awaitRunning(id)[2].PID
	equal(t, "rank of the process with that pid", find(c.jobProcesses("node1"), func(p process) bool { return p.pid == pid }).getenv("MUSTER_RANK"), "2")
	for _, n := range c.nodes() {
		want := rank{Job: 2, Rank: 2, State: "running", Node: "node1", Daemon: 1, Arch: n.Arch, NodeRank: 1, IsLocal: n.Name == "node1", PID: pid}
		for _, spelling := range []string{"2.2", "[[0,2],2]"} {
			equal(t, spelling+" via "+n.Name, decode[rank](c, "lookup", spelling, "--via", n.Name), want)
		}
	}
	equal(t, "processes of 2.*", len(decode[[]rank](c, "lookup", "2.*")), 4)
}

func TestJobsWaitForSlotsInOrder(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.awaitRunning(c.detach("-n", "3", "sh", "-c", untilReleased))
	wide := c.detach("-n", "4", "sh", "-c", "echo wide >> order")
	narrow := c.detach("-n", "1", "sh", "-c", "echo narrow >> order")
	c.killDaemon(c.head())
	equal(t, "the wide job", c.job(wide), job{ID: 2, Kind: "run", State: "pending", Total: 4, Pending: 4})
	equal(t, "the narrow job behind it", c.job(narrow).State, "pending")
	c.release()
	c.run("wait", narrow)
	c.run("wait", wide)
	equal(t, "runs", c.sortedLines("order"), "narrow wide wide wide wide")
	// A node's slots are free once its own ranks have ended, which may be before the other's have begun.
	equal(t, "the first to run", fmt.Sprint(lines(c.read("order"))[:2]), "[wide wide]")
}

func TestAfter(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	first := c.detach("-n", "1", "sh", "-c", untilReleased+"; touch first")
	second := c.detach("-n", "1", "--after", first, "sh", "-c", "test -e first && exit 3")
	third := c.detach("-n", "1", "--after", second, "sh", "-c", "echo ran > third")
	c.run("run", "-n", "1", "true")
	equal(t, "the second job", c.job(second).State, "pending")
	c.release()
	c.try("wait", second).expect(3)
	c.try("wait", third).expect(125, "job 2")
	equal(t, "the third job's file", c.read("third"), "")
}
