package integration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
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

// fakery describes a cluster that runs in this process, and what stands in for its jobs' processes.
type fakery struct {
	nodes, slots int
	loopback     bool // instead of a network in memory
	dilation     int
	nodeTimeout  time.Duration
	task         func(keeper.Task, *spool.Buffer) fsm.Effort
	part         func(keeper.FakedPart) error
}

func succeed(keeper.Task, *spool.Buffer) fsm.Effort { return fsm.Effort{} }

// fakedCluster is real daemons and keepers in this process.
type fakedCluster struct {
	dir    clusterdir.Dir
	client *client.Client // of node0
	hosts  map[string]*memoryHost
	stop   func() // returns once all have ended
}

// startFakedNodes runs nodes of four slots in this process, and returns a client once the voters are in place.
func startFakedNodes(t testing.TB, nodes int) (*client.Client, clusterdir.Dir) {
	return startNodesFaking(t, nodes, succeed)
}

func startNodesFaking(t testing.TB, nodes int, task func(keeper.Task, *spool.Buffer) fsm.Effort) (*client.Client, clusterdir.Dir) {
	c := fakery{nodes: nodes, slots: 4, loopback: true, task: task}.start(t)
	return c.client, c.dir
}

func (f fakery) start(t testing.TB) *fakedCluster {
	dir, err := clusterdir.Find(t.TempDir())
	check(t, err)
	t.Setenv("XDG_STATE_HOME", t.TempDir()) // where the directory gets listed
	options := daemon.Options{Dir: dir, Name: nodeName(0), Slots: f.slots, CPUs: f.slots, Listen: "127.0.0.1:0", KeeperProcess: child.Self()}
	check(t, boot.ByHand(t.Context(), &options, boot.Request{NodeTimeout: f.nodeTimeout}))

	c, network, scratch := &fakedCluster{dir: dir, hosts: map[string]*memoryHost{}}, newMemoryNetwork(t), t.TempDir()
	var running sync.WaitGroup
	c.stop = func() {
		for _, host := range c.hosts {
			host.kill()
		}
		running.Wait()
	}
	t.Cleanup(c.stop)
	for i := range f.nodes {
		options.Name, options.Vpid, options.Keeper = nodeName(i), new(proc.Vpid(i)), 1+uint64(i)
		c.hosts[options.Name] = network.host(i)
		running.Go(f.startNode(t, options, c.hosts[options.Name], scratch))
	}
	c.client = dial(t, string(dir), nodeName(0))
	voters, _ := membership.Quota(f.nodes)
	awaitStatus(t, c.client, "the cluster to form", func(s client.Status) bool { return s.NodesUp == f.nodes && len(s.Voters) == voters })
	return c
}

// startNode returns a function that runs the node until its host is killed.
func (f fakery) startNode(t testing.TB, options daemon.Options, host *memoryHost, scratch string) func() {
	log := slog.New(slog.DiscardHandler)
	k := keeper.New(keeper.Config{
		Name: options.Name, Spool: spool.Dir(options.Dir.Node(options.Name).Spool()), Scratch: filepath.Join(scratch, options.Name),
		Starter: noProcesses{}, FakeTask: f.task, FakePart: f.part, Clock: keeper.BootClock, Solitude: time.Hour, Log: log,
	})
	var network transport.Network = host
	if f.loopback {
		network = transport.TCP{}
	}
	near, far := net.Pipe()
	link := transport.NewConn(far, &k.Mux, 0)
	d, err := daemon.Start(daemon.Config{
		Options: options, Dilation: f.dilation, Network: network, Clock: keeper.BootClock, Link: transport.NewConn(near, nil, 0), Orphaned: func() {}, Log: log,
	})
	check(t, err)
	return func() {
		if err := d.Run(host.dead); !errors.Is(err, context.Canceled) {
			t.Errorf("%s stopped: %v", options.Name, err)
		}
		k.Leave()
		<-k.Left()
		_ = link.Close()
	}
}

func (c *fakedCluster) killNodes(names ...string) {
	for _, name := range names {
		c.hosts[name].kill()
	}
}

// awaitStatus waits for a status that a head has confirmed. A thousand nodes on a few cores take their time.
func awaitStatus(t testing.TB, g *client.Client, what string, holds func(client.Status) bool) (status client.Status) {
	t.Helper()
	if !within(4*patience, func() bool {
		var err error
		status, err = g.Status(t.Context())
		return err == nil && !status.Stale && holds(status)
	}) {
		t.Fatalf("waited in vain for %s: %+v", what, status)
	}
	return status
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

func (c *fakedCluster) sentBy(node string) map[*memoryConn]int64 { return c.hosts[node].sent() }
