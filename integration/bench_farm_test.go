package integration

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func (c *cluster) timeShell(script string) time.Duration {
	c.t.Helper()
	return c.program("sh", "-c", script).start().wait().expect(0).cmd.took
}

func (ts trials) perSecond(tasks int) float64 { return float64(tasks) * 1000 / ts.medianMS() }

// BenchmarkFarmTrue runs /bin/true on three nodes of four slots, in turn with its peers.
func BenchmarkFarmTrue(b *testing.B) {
	const tasks, fewer = 5000, 1000
	needTool(b, "parallel", "GNU parallel")
	c := up(b, 3, "--slots", "4")
	c.write("input", seq(1, tasks))
	c.write("fewer", seq(1, fewer))
	var ours, xargs, parallel trials
	for b.Loop() {
		ours = append(ours, c.timeShell("muster farm --each input /bin/true"))
		xargs = append(xargs, c.timeShell("xargs -P4 -n1 /bin/true < input"))
		parallel = append(parallel, c.timeShell("parallel -j4 --joblog joblog /bin/true < fewer"))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.perSecond(tasks), "tasks/s")
	b.ReportMetric(xargs.perSecond(tasks), "xargs-tasks/s")
	b.ReportMetric(parallel.perSecond(fewer), "parallel-tasks/s")
	b.ReportMetric(ours.perSecond(tasks)/xargs.perSecond(tasks), "rate/xargs")
	b.ReportMetric(ours.perSecond(tasks)/parallel.perSecond(fewer), "rate/parallel")
}

// BenchmarkFarmAccept times the whole command that submits an array of a million.
func BenchmarkFarmAccept(b *testing.B) {
	c := up(b, 3, "--slots", "4")
	var times trials
	for b.Loop() {
		r := c.try("farm", "--detach", "--array", "1-1000000", "/bin/true").expect(0)
		times = append(times, r.cmd.took)
		c.run("cancel", strings.TrimSpace(r.stdout))
	}
	times.report(b)
}

// BenchmarkFarmUneven runs tasks of 10 ms with a few of 2 s, in turn with one greedy queue.
func BenchmarkFarmUneven(b *testing.B) {
	c := up(b, 3, "--slots", "4")
	var ours, greedy trials
	for random := rand.New(rand.NewPCG(1, 1)); b.Loop(); {
		list := strings.Fields(strings.Repeat("0.01 ", 2990) + strings.Repeat("2 ", 10))
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		c.write("input", strings.Join(list, "\n"))
		ours = append(ours, c.timeShell("muster farm --each input sleep"))
		greedy = append(greedy, c.timeShell("xargs -P12 -n1 sleep < input"))
	}
	ours.report(b)
	b.ReportMetric(greedy.medianMS(), "greedy-median-ms")
	b.ReportMetric(ours.medianMS()/greedy.medianMS(), "muster/greedy")
}

// BenchmarkFarmFaked runs tasks that take no process through three real daemons
// in this one. The memory is all that their heap has gained, for each daemon.
func BenchmarkFarmFaked(b *testing.B) {
	const nodes, tasks = 3, 1_000_000
	g, _ := startFakedNodes(b, nodes)
	var whole, first, second, last trials
	before := liveHeap()
	for b.Loop() {
		began := time.Now()
		laps := runFaked(b, g, tasks/lap)
		whole, first, second, last = append(whole, time.Since(began)), append(first, laps[0]), append(second, laps[1]), append(last, laps[len(laps)-1])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(whole.perSecond(tasks), "tasks/s")
	b.ReportMetric(second.perSecond(lap)/first.perSecond(lap), "second-100k/first")
	b.ReportMetric(last.perSecond(lap)/first.perSecond(lap), "last-100k/first")
	b.ReportMetric((liveHeap()-before)/float64(nodes*tasks*len(whole)), "daemon-B/task")
}
