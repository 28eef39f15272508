package integration

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/transport"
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
	const nodes, tasks, lap = 3, 1_000_000, 100_000
	g := startFakedNodes(b, nodes)
	list, err := client.Array(fmt.Sprint("1-", tasks))
	check(b, err)
	var whole, first, second, last trials
	before := liveHeap()
	for b.Loop() {
		laps := []time.Time{time.Now()}
		id, err := g.SubmitFarm(b.Context(), client.FarmSpec{Tasks: list, Command: []string{"true"}})
		check(b, err)
		job, err := g.Attach(b.Context(), id, client.Streams{Progress: func(job client.Job) {
			for job.Done >= len(laps)*lap {
				laps = append(laps, time.Now())
			}
		}})
		check(b, err)
		equal(b, "done", job.Done, tasks)
		end := len(laps) - 1
		whole, last = append(whole, laps[end].Sub(laps[0])), append(last, laps[end].Sub(laps[end-1]))
		first, second = append(first, laps[1].Sub(laps[0])), append(second, laps[2].Sub(laps[1]))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(whole.perSecond(tasks), "tasks/s")
	b.ReportMetric(second.perSecond(lap)/first.perSecond(lap), "second-100k/first")
	b.ReportMetric(last.perSecond(lap)/first.perSecond(lap), "last-100k/first")
	b.ReportMetric((liveHeap()-before)/float64(nodes*tasks*len(whole)), "daemon-B/task")
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// noProcesses is the Starter of a keeper that starts nothing.
type noProcesses struct{ child.Starter }

func (noProcesses) Pause()  {}
func (noProcesses) Resume() {}

// startFakedNodes runs nodes of four slots in this process, and returns a client once all vote.
func startFakedNodes(t testing.TB, nodes int) *client.Client {
	dir, err := clusterdir.Find(t.TempDir())
	check(t, err)
	t.Setenv("XDG_STATE_HOME", t.TempDir()) // where the directory gets listed
	log := slog.New(slog.DiscardHandler)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
	for i := range nodes {
		name := nodeName(i)
		options := daemon.Options{Dir: dir, Name: name, Slots: 4, CPUs: 4, Listen: "127.0.0.1:0", Keeper: 1 + uint64(i), KeeperProcess: child.Self()}
		check(t, boot.ByHand(ctx, &options, boot.Request{}))
		k := keeper.New(keeper.Config{
			Name: name, Spool: spool.Dir(dir.Node(name).Spool()), Scratch: t.TempDir(), Starter: noProcesses{},
			FakeTask: func(keeper.Task) keeper.TaskOutcome { return keeper.TaskOutcome{} },
			Clock:    keeper.BootClock, Solitude: time.Hour, Log: log,
		})
		near, far := net.Pipe()
		link := transport.NewConn(far, &k.Mux, 0)
		d, err := daemon.Start(daemon.Config{
			Options: options,
			Network: transport.TCP{}, Clock: keeper.BootClock, Link: transport.NewConn(near, nil, 0), Orphaned: func() {}, Log: log,
		})
		check(t, err)
		running.Go(func() {
			_ = d.Run(ctx) // it ends with ctx
			k.Leave()
			<-k.Left()
			_ = link.Close()
		})
	}
	g, err := client.Dial(ctx, client.Config{Dir: string(dir)})
	check(t, err)
	t.Cleanup(func() { _ = g.Close() })
	if !within(patience, func() bool {
		status, _ := g.Status(ctx)
		return status.NodesUp == nodes && len(status.Voters) == nodes
	}) {
		t.Fatal("the cluster did not form")
	}
	return g
}
