package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestResubmissionSkipsWhatIsDoneByContent(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	submit := func(input string) result {
		c.write("input", input)
		return c.try("farm", "--name", "n", "--each", "input", "--", "sh", "-c", `echo {} >> ran; echo {}; [ {} != bad ] || [ -e released ]`)
	}
	submit("a\nbad\ntwin\n").expect(1)
	c.release()
	submit("new\ntwin\na\nbad\ntwin\n").expect(0, "2 of them earlier").expectLines("new", "bad", "twin")
	submit("twin\nbad\n").expect(0).expectLines()
	equal(t, "runs", c.sortedLines("ran"), "a bad bad new twin twin")
	c.run("prune", "1")
	equal(t, "logs", c.run("logs", "2"), "new\ntwin\na\nbad\ntwin\n")
}

func TestResubmissionTakesOverRunningTasks(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	const script = "echo {} >> ran; [ {} != 1 ] || sleep 600; " + untilReleased + "; echo {}"
	old := c.farm(shell("1-6", script, "--name", "n")...)
	c.awaitTasks(old, 4, 0)
	c.await("the tasks to begin", func() bool { return c.sortedLines("ran") == "1 2 3 4" })
	heir := c.farm(shell("2-7", script, "--name", "n")...)
	c.awaitTasks(heir, 1, 0)
	c.expectWhy(heir+".0", "still running")
	c.release()
	equal(t, "stdout", c.run("attach", heir, "--keep-order"), seq(2, 7))
	c.try("wait", old).expect(1, "replaced by job 2")
	equal(t, "runs", c.sortedLines("ran"), "1 2 3 4 5 6 7")
	c.expectNoStrays()
}

func TestPrunedFarmsFreeTheirOutputAndStayGone(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.tryFarm("1-50", "echo {} | tee -a ran").expect(0)
	held := c.farm(shell("1", untilReleased)...)
	c.try("prune", held).expect(125, "has not ended")
	c.try("prune", "--older-than", "1h").expect(0, "0 jobs")
	equal(t, "logs", c.run("logs", "1"), seq(1, 50))
	c.try("prune").expect(0, "1 job")
	c.await("the output to be deleted", func() bool { return len(c.spoolFiles("*")) == 0 })

	c.killDaemon(c.head())
	c.run("down")
	c.release()
	c.run("up")
	c.run("wait", held)
	c.try("logs", "1").expect(1, "not found")
	equal(t, "the next id", c.farm("--array", "1", "true"), "3")
	equal(t, "runs", len(lines(c.read("ran"))), 50)
}

func TestPrunedFarmsStayGoneAfterASnapshot(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	for range 2 {
		c.tryFarm("1-20", "echo {} >> ran").expect(0)
	}
	c.run("prune", "1")
	for range 3 { // enough for the log to be compacted
		c.command("kv", "put", "ballast", "-").withInput(make([]byte, 12<<20)).start().wait().expect(0)
	}
	c.await("a snapshot on every voter", func() bool {
		snapshots, _ := filepath.Glob(filepath.Join(c.dir, "nodes", "*", "raft-*", "snapshots", "*[0-9]"))
		return len(snapshots) >= 3
	})
	for _, name := range append(c.othersThan(c.head()), c.head()) { // so the next head has begun from one
		c.killDaemon(name)
	}
	equal(t, "the next id", c.farm("--array", "1", "true"), "3")
	c.run("wait", "3")
	equal(t, "jobs", len(decode[[]job](c, "jobs")), 2)
	equal(t, "runs", len(lines(c.read("ran"))), 40)
}

func TestResubmissionFromAnotherDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	for _, dir := range []string{"empty", "a", "b"} {
		check(t, os.Mkdir(c.path(dir), 0o700))
	}
	check(t, os.Symlink("a", c.path("link")))
	c.write("a/1", "a1\n")
	c.write("b/1", "b1\n")
	c.write("b/2", "b2\n")
	submit := func(dir, flags string) result {
		return c.program("sh", "-c", "cd "+dir+" && "+executable("muster")+" farm --name n "+flags+" cat {}").start().wait()
	}
	submit("empty", "--array 1").expect(1) // nothing is done, so the name is not tied to it
	submit("a", "--array 1").expect(0).expectLines("a1")
	submit("b", "--array 1").expect(125, "job 2", "/a, ", "--ignore-cwd")
	submit("link", "--array 1").expect(0, "earlier").expectLines()
	submit("b", "--array 1-2 --ignore-cwd").expect(0).expectLines("b2")
	submit("b", "--array 1-2").expect(0).expectLines()
}

func TestResubmissionNamesChangedVariables(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	submit := func(array string, env ...string) result {
		return c.command("farm", "--name", "n", "--array", array, "sh", "-c", "echo {} $SEED").withEnv(env...).start().wait()
	}
	submit("1", "SEED=a", "GONE=", "SLURM_JOB_NAME=x", "SSH_TTY=x").expect(0).expectLines("1 a")
	submit("1-2", "SEED=b", "SLURM_JOB_NAME=y", "SSH_TTY=y").expect(0, "last ran: GONE, SEED. ").expectLines("2 b")
	for _, quiet := range []result{submit("1-3", "SEED=b", "SLURM_JOB_NAME=z"), submit("4", "SEED=c")} {
		equal(t, "there is a note", strings.Contains(quiet.expect(0).stderr, "environment"), false)
	}
}
