package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// copyExample puts an example's files in the working directory.
func (c *cluster) copyExample(name string) {
	c.t.Helper()
	check(c.t, os.CopyFS(c.path(), os.DirFS("../examples/"+name)))
}

func TestCheckpointExample(t *testing.T) {
	needTool(t, "mpicc.mpich", "MPICH")
	compile(t, "heat", "mpicc.mpich", "-O2", "-o", executable("heat"), "../examples/checkpoint/heat.c")
	c := up(t, 3, shortTimeout)
	c.run("run", "-n", "1", "heat", "1000")
	undisturbed := c.read("heat.checkpoint")
	check(t, os.Remove(c.path("heat.checkpoint")))

	run := c.start("run", "-n", "2", "--map-by", "node", "--restarts", "1", "heat", "1000", "200").awaitOutput("saved", 1)
	// So that the job cannot finish while its node is being killed.
	for _, p := range c.jobProcesses("node1") {
		c.freeze(p.pid)
	}
	c.killNodes("node1")
	run.awaitOutput("resuming from step", 1).wait().expect(0, "node1")
	equal(t, "the same rod as without the loss", c.read("heat.checkpoint") == undisturbed, true)
}

func TestSweepExample(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.copyExample("sweep")
	c.program("./sweep.sbatch", "--local", "2").start().wait().expect(0)
	rows := lines(c.read("distances.csv"))
	equal(t, "rows", len(rows), len(lines(c.read("cases.csv"))))
	// Without drag the distance is v*v/g.
	equal(t, "the row for 20 m/s at 45 degrees", slices.Contains(rows, "20,45,0,40.8"), true)

	c.write("results/01.csv", "kept\n")
	c.write("cases.csv", c.read("cases.csv")+"13,10,45,0\n")
	c.program("./sweep.sbatch", "--local", "2").start().wait().expect(0)
	equal(t, "an earlier result", c.read("results/01.csv"), "kept\n")
	equal(t, "the new result", c.read("results/13.csv"), "10,45,0,10.2\n")
}

func TestWorkerExample(t *testing.T) {
	t.Parallel()
	compile(t, "worker", "env", "CGO_ENABLED=0", "go", "build", "-o", executable("worker"), "../examples/worker")
	c := up(t, 2)
	var want []string
	for i := range 10 {
		name := strconv.Itoa(i)
		c.write(name, name)
		c.run("kv", "put", "todo/"+name, name)
		want = append(want, fmt.Sprintf("%x  %s", sha256.Sum256([]byte(name)), name))
	}
	c.try("run", "-n", "4", "worker").expect(0).expectLines(want...)
	equal(t, "a stored result", c.run("kv", "get", "sum/7")+"  7", want[7])
	equal(t, "items left", len(decode[[]any](c, "kv", "ls", "todo/")), 0)
}

func TestReportExample(t *testing.T) {
	needTool(t, "python3", "Python")
	t.Parallel()
	c := up(t, 1)
	c.copyExample("report")
	c.try("farm", "--array", "1-5", "--", "test", "{}", "!=", "3").expect(1)
	report := lines(c.program("./report.py", "1").start().wait().expect(0).stdout)
	if len(report) != 3 {
		t.Fatalf("want a header, a node and a failure: %q", report)
	}
	equal(t, "node and tasks", strings.Join(strings.Fields(report[1])[:2], " "), "node0 5")
	equal(t, "failure", report[2], "task 2 (3) failed with status 1")
	c.program("./report.py", "9").start().wait().expect(1)
}
