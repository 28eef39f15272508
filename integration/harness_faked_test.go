package integration

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime"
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
func startFakedNodes(t testing.TB, nodes int) (*client.Client, clusterdir.Dir) {
	return startNodesFaking(t, nodes, func(keeper.Task) keeper.TaskOutcome { return keeper.TaskOutcome{} })
}

func startNodesFaking(t testing.TB, nodes int, fake func(keeper.Task) keeper.TaskOutcome) (*client.Client, clusterdir.Dir) {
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
			FakeTask: fake,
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
	return g, dir
}

// lap is the number of tasks that [runFaked] times together.
const lap = 100_000

// runFaked runs a farm of so many laps, and returns how long each took.
func runFaked(t testing.TB, g *client.Client, laps int) (times trials) {
	list, err := client.Array(fmt.Sprint("1-", laps*lap))
	check(t, err)
	began := time.Now()
	id, err := g.SubmitFarm(t.Context(), client.FarmSpec{Tasks: list, Command: []string{"true"}})
	check(t, err)
	job, err := g.Attach(t.Context(), id, client.Streams{Progress: func(job client.Job) {
		for job.Done >= (len(times)+1)*lap {
			times, began = append(times, time.Since(began)), time.Now()
		}
	}})
	check(t, err)
	equal(t, "done", job.Done, laps*lap)
	return times
}
