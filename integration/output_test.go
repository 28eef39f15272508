package integration

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// expectCounting requires that each rank printed "RANK 0", "RANK 1" and so on
// in whole lines, and at last "RANK end COUNT".
func expectCounting(t *testing.T, output string, ranks int) {
	t.Helper()
	next, ended := make([]int, ranks), 0
	for _, line := range lines(output) {
		first, rest, _ := strings.Cut(line, " ")
		r, err := strconv.Atoi(first)
		switch {
		case err != nil || r >= ranks:
			t.Fatalf("broken line %q", abridge(line))
		case rest == fmt.Sprint("end ", next[r]):
			ended++
		case rest != strconv.Itoa(next[r]):
			t.Fatalf("got %q as line %d of rank %d", abridge(line), next[r], r)
		}
		next[r]++
	}
	equal(t, "ranks whose last line came", ended, ranks)
}

func TestOutputHasNoGapOrRepeatAcrossFailovers(t *testing.T) {
	c := up(t, 5)
	// Each line is written in two parts, so that ranks would mix if they could.
	run := c.start("run", "-n", "4", "--map-by", "node", "sh", "-c", `
		i=0
		until [ -e released ]; do
			printf '%s ' $MUSTER_RANK; printf '%s ' $MUSTER_RANK >&2
			[ $((i % 200)) = 199 ] && sleep 0.01
			echo $i; echo $i >&2; i=$((i + 1))
		done
		echo $MUSTER_RANK end $i; echo $MUSTER_RANK end $i >&2`)
	flowing := func() {
		seen := len(run.stdout.String())
		c.await("more output", func() bool { return len(run.stdout.String()) > seen })
	}
	for i := range 5 {
		flowing()
		c.killDaemon(nodeName(i))
		flowing()
		c.killDaemon(c.head())
	}
	c.release()
	for _, r := range []result{run.wait().expect(0), c.try("logs", "1").expect(0)} {
		expectCounting(t, r.stdout, 4)
		expectCounting(t, r.stderr, 4)
	}
}

func TestLongLinesStayWhole(t *testing.T) {
	t.Parallel()
	const length = 3_000_000
	got := up(t, 2).try("run", "-n", "4", "sh", "-c", fmt.Sprintf(`head -c %d /dev/zero | tr '\0' $MUSTER_RANK; echo`, length))
	var want []string
	for i := range 4 {
		want = append(want, strings.Repeat(strconv.Itoa(i), length))
	}
	if !slices.Equal(slices.Sorted(slices.Values(lines(got.expect(0).stdout))), want) {
		t.Errorf("the lines are mixed: %s", got.cmd.describe())
	}
}

func TestLogs(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	id := c.detach("-n", "3", "sh", "-c", "echo out $MUSTER_RANK; echo err $MUSTER_RANK >&2; "+untilReleased+"; printf unfinished")
	follow := c.start("logs", id+".2", "--follow").awaitOutput("out 2", 1)
	c.await("the output so far", func() bool { return len(lines(c.run("logs", id))) == 3 })
	c.release()
	equal(t, "followed output", follow.wait().expect(0).stdout, "out 2\nunfinished")
	c.run("down")
	c.run("up")
	one := c.try("logs", id+".1", "--via", "node1").expect(0)
	equal(t, "stdout", one.stdout, "out 1\nunfinished")
	equal(t, "stderr", one.stderr, "err 1\n")
}

func TestRunPipedIntoHead(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.program("sh", "-c", `{ muster run -n 4 sh -c 'while echo y; do sleep 0.01; done'; echo $? > status; } | head -n 2`).
		start().wait().expect(0).expectLines("y", "y")
	equal(t, "status of run", c.read("status"), "141\n")
	equal(t, "job", c.job("1").State, "cancelled")
	c.expectNoStrays()
}

func TestFloodOfOutputDisturbsNothing(t *testing.T) {
	flood(t, "yes $(printf %0100d 0) | head -c 400000000")
}

func flood(t *testing.T, script string) {
	const memoryLimit = 150 << 20 // far less than is printed
	c := up(t, 3)
	term := c.status().Term
	run := c.command("run", "-n", "2", "--map-by", "node", "sh", "-c", script)
	run.Stdout = nil
	for run.start(); run.running(); time.Sleep(100 * time.Millisecond) {
		s := parse[status](t, c.try("status", "--json").expect(0).expectWithin(time.Second).stdout)
		if s.Stale || s.Term != term {
			t.Fatalf("the status is %+v, but the term was %d", s, term)
		}
		for _, p := range c.processes() {
			var size, resident int
			if _, err := fmt.Sscan(procFile(p.pid, "statm"), &size, &resident); err == nil && resident*os.Getpagesize() > memoryLimit {
				t.Fatalf("%v holds %d MiB", p, resident*os.Getpagesize()>>20)
			}
		}
	}
	run.wait().expect(0)
}
