package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachTasksOutputComesWhole(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	const size = 200_000 // lines: more than is held in memory or read at once
	r := c.tryFarm("1-6", fmt.Sprintf("yes {}-task | head -n %d; echo error {} >&2", size)).expect(0, "error 1\n", "error 6\n", "6 of 6 tasks done")
	equal(t, "lines", len(lines(r.stdout)), 6*size)
	equal(t, "runs of equal lines", len(slices.Compact(lines(r.stdout))), 6)
	for _, via := range []string{"node0", "node1", "node2"} {
		logs := c.try("logs", "1", "--via", via).expect(0)
		equal(t, "stdout", fmt.Sprint(len(logs.stdout), slices.Compact(lines(logs.stdout))), fmt.Sprint(len(r.stdout), " [1-task 2-task 3-task 4-task 5-task 6-task]"))
		equal(t, "stderr", logs.stderr, "error 1\nerror 2\nerror 3\nerror 4\nerror 5\nerror 6\n")
	}
	equal(t, "one task's stderr", c.try("logs", "1.3").expect(0).stderr, "error 4\n")
}

func TestOutputComesAsTasksFinishUnlessOrderIsKept(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	id := c.farm(shell("1-2", "[ {} = 2 ] || "+untilReleased+"; printf 'a{}\nb{}'")...)
	ordered := c.start("attach", id, "--keep-order", "--tag")
	plain := c.start("attach", id).awaitOutput("b2", 1)
	c.release()
	equal(t, "as they finish", plain.wait().expect(0).stdout, "a2\nb2a1\nb1")
	equal(t, "in order", ordered.wait().expect(0).stdout, "1\ta1\n1\tb1\n2\ta2\n2\tb2\n")
}

func TestRetryTakesNothingFromAnAttachedClient(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	attached := c.start(append([]string{"farm"}, shell("1-3", "[ {} != 2 ] || "+untilReleased+"; echo {}", "--keep-order")...)...).awaitOutput("1", 1)
	c.awaitTasks("1", 1, 2)
	c.run("retry", "1", "--detach")
	c.release()
	equal(t, "stdout", attached.wait().expect(0).stdout, seq(1, 3))
}

func (c *cluster) spoolFiles(node string) []string {
	files, _ := filepath.Glob(filepath.Join(c.dir, "nodes", node, "spool", "*"))
	return files
}

func TestFilesPerTaskOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.tryFarm("1-100", "echo {}").expect(0)
	c.expectEmpty(c.path())
	if files := c.spoolFiles("*"); len(files) == 0 || len(files) > 4 {
		t.Errorf("the spools hold %v", files)
	}
	c.tryFarm("1-2", "echo out {}; echo err {} >&2", "--output", "out/{}.txt").expect(0, "err 1", "err 2").expectLines()
	equal(t, "files", c.read("out/1.txt")+c.read("out/2.txt"), "out 1\nout 2\n")
	c.tryFarm("1-2", "echo {}", "--output", "same.txt").expect(125, "overwrite")
}

// holders names the nodes that are up and have some farm's output on disk.
func (c *cluster) holders() []string {
	return slices.DeleteFunc(c.othersThan(), func(node string) bool { return len(c.spoolFiles(node)) == 0 })
}

// destroyNodes kills nodes and deletes their data.
func (c *cluster) destroyNodes(names ...string) {
	c.t.Helper()
	c.killNodes(names...)
	for _, name := range names {
		check(c.t, os.RemoveAll(filepath.Join(c.dir, "nodes", name)))
	}
}

func TestLostCopiesAreMadeAgain(t *testing.T) {
	t.Parallel()
	c := up(t, 6, shortTimeout)
	c.tryFarm("1-20", "echo {}", "--host", "node3").expect(0)
	equal(t, "holders", fmt.Sprint(c.holders()), "[node3 node4]")
	for _, victim := range []string{"node3", "node4"} {
		c.awaitVoters()
		c.destroyNodes(victim)
		c.awaitNode(victim, "lost")
		c.await("two copies", func() bool { return len(c.holders()) == 2 })
	}
	equal(t, "logs", c.run("logs", "1"), seq(1, 20))
}

func TestOutputThatIsGoneIsNamedAndRetried(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.tryFarm("0-3", "echo {} >> ran; [ {} = 2 ] || echo {}").expect(0)
	for _, file := range c.spoolFiles("*") {
		check(t, os.Remove(file))
	}
	c.try("logs", "1").expect(125, "3 tasks (0-1,3)", "muster retry 1").expectLines()
	c.try("retry", "1").expect(0).expectLines("0", "1", "3")
	equal(t, "logs", c.run("logs", "1"), "0\n1\n3\n")
	equal(t, "runs", c.sortedLines("ran"), "0 0 1 1 2 3 3")
}

func TestFullDiskFailsTheTask(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		dir   string // below the root
		flags []string
	}{
		"own spool":   {dir: "state/muster/default/nodes/node0/spool"},
		"other spool": {dir: "state/muster/default/nodes/node1/spool"},
		"output file": {"work/out", []string{"--output", "out/{}"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := up(t, 2)
			c.mountTmpfs(filepath.Join(c.root, test.dir), "256k")
			flags := append(test.flags, "--host", "node0")
			c.tryFarm("1", "echo small", flags...).expect(0)
			c.tryFarm("2", "head -c 1000000 /dev/zero; true", flags...).expect(1, "no space left on device")
			equal(t, "state", c.tasks("2")[0].State, "failed")
			c.expectWhy("2.0", "could not be stored")
			equal(t, "earlier output", strings.TrimSpace(c.run("logs", "1")+c.read("out/1")), "small")
		})
	}
}

func TestClosedPipeCancelsTheFarm(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.program("sh", "-c", "muster farm --array 1-1000000 -- echo {} | head -n 1 | wc -l").start().wait().expect(0).expectLines("1")
	equal(t, "state", c.job("1").State, "cancelled")
}
