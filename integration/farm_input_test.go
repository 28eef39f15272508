package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestFarmInputs(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	const awkward = `a  b "c" 'd' $(touch run) ; * {} é`
	for _, test := range []struct{ flag, input, command, want string }{
		{"--each", "\ufeffone\r\n\r\ncafé\r\n" + awkward, "{}", "<one><café><" + awkward + ">"},
		{"--each", "dir/a.txt\n", "{#} {/.} {//} x{}", "<0><a><dir><xdir/a.txt>"},
		{"--each", "last\n", "first", "<first><last>"},
		{"--csv", "\ufeffid,name\r\n1,\"a, \"\"b\"\"\"\r\n\r\n2,$(touch run)", "{name} {id}", `<a, "b"><1><$(touch run)><2>`},
		{"--commands", "\ufeffprintf a | tr a b\r\n\r\nprintf $MUSTER_TASK", "", "b1"},
	} {
		c.write("input", test.input)
		for _, file := range []string{"input", "-"} {
			args := []string{"farm", "--keep-order", test.flag, file}
			if test.command != "" {
				args = append(append(args, "--", "printf", "<%s>"), strings.Fields(test.command)...)
			}
			equal(t, fmt.Sprint(args), c.command(args...).withInput([]byte(test.input)).start().wait().expect(0).stdout, test.want)
		}
	}
	equal(t, "an array", c.tryFarm("1-3,10-20:5,7", "printf '{} '", "--keep-order").expect(0).stdout, "1 2 3 10 15 20 7 ")
	c.program("test", "-e", "run").start().wait().expect(1)
}

func TestBadFarmsAreRefusedBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.write("good.csv", "a,b\n1,2\n")
	c.write("ragged.csv", "a,b\n1,2\n3,4,5\n")
	c.write("binary", "a\nb\x00\n")
	for args, mention := range map[string]string{
		"--csv good.csv touch {c}":     "{c} names no column",
		"--csv ragged.csv touch {a}":   "ragged.csv:3",
		"--each binary touch":          "binary:2",
		"--each missing touch":         "missing",
		"--array 1-10000001 true":      "10",
		"--array 1-99999999999 true":   "10",
		"--array 1-x true":             "1-x",
		"--array 1 --each binary true": "exactly one",
		"--array 1":                    "needs a command",
		"--commands good.csv true":     "none may follow",
		"--array 1 --cpus 3 true":      "cannot fit",
		"--array 1 --gpus 1 true":      "cannot fit",
		"--array 1 --mem 900000G true": "cannot fit",
		"--array 1 --ranks 3 true":     "slots",
		"--array 1 --retries -1 true":  "negative",
		"--array 1 --after 9 true":     "no such job",
	} {
		c.try(strings.Fields("farm "+args)...).expect(125, mention).expectWithin(5 * time.Second)
	}
	equal(t, "jobs", len(decode[[]job](c, "jobs")), 0)
}

func TestHugeFarmsAreTakenWhole(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	gate := c.detach("-n", "1", "sh", "-c", untilReleased)
	c.write("lines", seq(1, 500_000))
	for size, input := range map[int][]string{10_000_000: {"--array", "1-10000000"}, 500_000: {"--each", "lines"}} {
		id := c.farm(append(input, "--after", gate, "true")...)
		equal(t, "pending", c.job(id).Pending, size)
		equal(t, "the last input", fmt.Sprint(decode[task](c, "lookup", fmt.Sprintf("%s.%d", id, size-1), "--via", "node2").Input), fmt.Sprint([]int{size}))
	}
	c.try("farm", "--detach", "--array", "1-1000000", "--after", gate, "true").expect(0).expectWithin(quickly)
}

func TestTasksEnvironmentAndFacts(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	began := time.Now()
	id := c.farm(shell("5-6", untilReleased+`; test -d "$MUSTER_TMPDIR" && echo {} $MUSTER_JOB $MUSTER_TASK $MUSTER_RANK $MUSTER_SIZE $MUSTER_ATTEMPT $MUSTER_NODE $$`)...)
	c.awaitTasks(id, 2, 0)
	running := time.Now()
	c.release()
	c.run("wait", id)
	for i, task := range c.tasks("1") {
		equal(t, "output", c.run("logs", fmt.Sprint("1.", i)), fmt.Sprintln(5+i, 1, i, i, 2, 0, task.Node, task.PID))
		if task.State != "done" || *task.ExitCode != 0 || task.Attempts != 1 || task.PeakMemory < 1<<10 ||
			task.Started.Before(began) || task.Started.After(running) || running.Sub(task.Ended) > time.Millisecond || task.Ended.After(time.Now()) {
			t.Errorf("got %+v", task)
		}
	}
}

func TestFarmStartsItsOwnCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	equal(t, "stdout", c.tryFarm("1-20", "echo {}", "--local", "3", "--keep-order").expect(0).stdout, seq(1, 20))
	c.tryFarm("1", "false", "--local", "1").expect(1, "temporary")
	c.expectNothingLeft()

	c.tryFarm("1", "echo oops >&2; false", "--local", "1", "--dir", c.dir).expect(1, "muster logs 1.0", "muster up --dir "+c.dir)
	c.run("up")
	c.try("logs", "1.0").expect(0, "oops")
	c.command("retry", "1", "--dir", c.dir).withEnv("MUSTER_DIR="+c.path("other")).start().wait().expect(1, "Give them --dir "+c.dir)
}

func TestTotalsRowRunsOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.write("cases.csv", "id,n\na,1\nb,2\nTotal,3\n")
	c.try("farm", "--csv", "cases.csv", "echo", "{id}").expect(125, "cases.csv:4", "--all-rows").expectLines()
	c.try("farm", "--csv", "cases.csv", "--all-rows", "echo", "{id}").expect(0).expectLines("a", "b", "Total")
}
