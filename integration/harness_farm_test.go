package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// task is a row of a farm's `ps --json`.
type task struct {
	rank
	Attempts       int
	Input          []string
	Started, Ended time.Time
	PeakMemory     int64 `json:"peak_memory"`
}

// farm submits a farm with --detach, and returns its id.
func (c *cluster) farm(args ...string) string {
	c.t.Helper()
	return strings.TrimSpace(c.run(append([]string{"farm", "--detach"}, args...)...))
}

// shell returns the arguments of `farm` that run a script over an array.
func shell(array, script string, flags ...string) []string {
	return slices.Concat(flags, []string{"--array", array, "--", "sh", "-c", script})
}

// tryFarm runs a script over an array, attached.
func (c *cluster) tryFarm(array, script string, flags ...string) result {
	c.t.Helper()
	return c.try(append([]string{"farm"}, shell(array, script, flags...)...)...)
}

func (c *cluster) tasks(id string) []task {
	c.t.Helper()
	return decode[[]task](c, "ps", id)
}

func (c *cluster) awaitJob(id, what string, holds func(job) bool) {
	c.t.Helper()
	c.await(fmt.Sprintf("job %s to have %s", id, what), func() bool { return holds(c.job(id)) })
}

func (c *cluster) awaitTasks(id string, running, done int) {
	c.t.Helper()
	c.awaitJob(id, fmt.Sprintf("%d tasks running and %d done", running, done), func(j job) bool { return j.Running == running && j.Done == done })
}

func (c *cluster) expectWhy(target string, mentions ...string) {
	c.t.Helper()
	why := c.run("why", target)
	for _, text := range mentions {
		if !strings.Contains(why, text) {
			c.t.Errorf("why %s does not mention %q:\n%s", target, text, why)
		}
	}
}

// sortedLines returns the lines of a file that tasks append to, on one line.
func (c *cluster) sortedLines(name string) string {
	return strings.Join(slices.Sorted(slices.Values(lines(c.read(name)))), " ")
}

// seq returns what the command of that name prints.
func seq(first, last int) string {
	var text []byte
	for n := first; n <= last; n++ {
		text = append(strconv.AppendInt(text, int64(n), 10), '\n')
	}
	return string(text)
}
