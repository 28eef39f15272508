package integration

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/proc"
)

const (
	scaleRanks = 64 // on each node
	cardSize   = 64
	scaleTasks = 10_000
)

// scaleTrial takes the measurements that are the same for faked and real nodes.
type scaleTrial struct {
	figures
	all     crowd
	timeout time.Duration
	kill    func(names ...string)
	apart   bool // the nodes are processes, and a killed one takes its CPU time out of the sum
}

// asked is a replica that is never killed, and is a leaf of the feed in all but the smallest cluster.
func (s scaleTrial) asked() string { return nodeName(9) }

func (s scaleTrial) addLoad(load headLoad) {
	s.add("head-streams", float64(load.connections))
	s.add("head-copies", load.copies)
}

func (s scaleTrial) commit() {
	const commits = 15
	runtime.GC() // a collection for all nodes at once would outweigh the commits
	before := cpuTime()
	for range commits {
		s.time("commit", func() { s.all.broadcast(s.b, s.asked(), make([]byte, 256)) })
	}
	s.addTime("commit-cpu", (cpuTime()-before)/commits)
}

func (s scaleTrial) farm() {
	g := s.all[s.asked()]
	tasks, err := client.Array(fmt.Sprint("1-", scaleTasks))
	check(s.b, err)
	s.work("farm", func() {
		id, err := g.SubmitFarm(s.b.Context(), client.FarmSpec{Tasks: tasks, Command: []string{"true"}, MaxRunning: 4 * len(s.all)})
		check(s.b, err)
		equal(s.b, "tasks done", awaitSuccess(s.b, g, id).Done, scaleTasks)
	})
}

func awaitSuccess(t testing.TB, g *client.Client, id proc.JobID) (job client.Job) {
	check(t, persistently(func() (err error) {
		job, err = g.Wait(t.Context(), id)
		return err
	}))
	equal(t, "the job's state, with "+job.Reason, job.State, "done")
	return job
}

// failover kills the head's node, and waits for a write to be acknowledged, then for one to reach all the rest.
func (s scaleTrial) failover() {
	g := s.all[s.asked()]
	head := awaitStatus(s.b, g, "a head", func(client.Status) bool { return true }).Head
	s.all.close(head)
	s.kill(head)
	measure := s.work
	if s.apart {
		measure = s.time
	}
	measure("failover-to-all", func() {
		s.time("failover", func() {
			check(s.b, persistently(func() error {
				_, err := g.Put(s.b.Context(), "key", nil)
				return err
			}))
		})
		s.all.broadcast(s.b, s.asked(), nil)
	})
	awaitStatus(s.b, g, "whole voters", func(status client.Status) bool {
		return status.NodesUp == len(s.all) && status.Tolerates == len(status.Voters)/2
	})
}

// loseATenth kills every tenth node but the head, so inner nodes of the feed go too.
func (s scaleTrial) loseATenth() {
	g := s.all[s.asked()]
	status := awaitStatus(s.b, g, "a head", func(client.Status) bool { return true })
	var victims []string
	for i := 6; i < status.Nodes; i += 10 {
		if nodeName(i) == status.Head {
			victims = append(victims, nodeName(i+1))
		} else if s.all[nodeName(i)] != nil {
			victims = append(victims, nodeName(i))
		}
	}
	s.all.close(victims...)
	s.kill(victims...)
	killed := time.Now()
	s.time("loss-commit", func() { s.all.broadcast(s.b, s.asked(), nil) })
	awaitStatus(s.b, g, "the dead to be suspect", func(status client.Status) bool { return status.NodesUp == len(s.all) })
	s.addTime("loss-suspect", time.Since(killed))
	lost := 0
	for event, err := range g.Events(s.b.Context(), 0, true) {
		check(s.b, err)
		if event.Message != event.Node+" was lost" {
			continue
		}
		if s.all[event.Node] != nil {
			s.b.Fatalf("%s is alive, and was declared lost", event.Node)
		}
		if lost++; lost == status.Nodes-len(s.all) {
			break
		}
	}
	s.add("loss-verdict/timeout", float64(time.Since(killed))/float64(s.timeout))
}

// crowded is a cluster whose timers allow for one process doing the work of every node.
func crowded(nodes int, timeout time.Duration) fakery {
	return fakery{nodes: nodes, slots: scaleRanks, dilation: nodes / 25, nodeTimeout: timeout, task: succeed}
}

// BenchmarkScaleFaked runs whole clusters in this process.
func BenchmarkScaleFaked(b *testing.B) {
	atSizes(b, []int{10, 100, 1000}, func(f figures, nodes int) {
		var c *fakedCluster
		s := scaleTrial{figures: f, timeout: max(6*time.Second, time.Duration(nodes)*30*time.Millisecond)}
		heap := liveHeap()
		f.work("form", func() { c = crowded(nodes, s.timeout).start(f.b) })
		defer c.stop()
		f.add("heap-KB/node", (liveHeap()-heap)/1000/float64(nodes))
		s.all, s.kill = dialAll(f.b, string(c.dir), nodes), c.killNodes
		s.addLoad(settle(f.b, s.all, c.sentBy))
		s.commit()
		s.farm()
		s.failover()
		s.loseATenth()
	})
}

// BenchmarkScaleReal runs a hundred nodes as processes, on loopback.
func BenchmarkScaleReal(b *testing.B) {
	const nodes, rounds = 100, 3
	needC(b, "wireup")
	needTool(b, "ss", "iproute2")
	f := newFigures(b)
	for b.Loop() {
		var c *cluster
		s := scaleTrial{figures: f, timeout: 15 * time.Second, apart: true}
		f.work("form", func() { c = up(b, nodes, "--slots", strconv.Itoa(scaleRanks), "--node-timeout", s.timeout.String()) })
		pids := c.nodes()
		s.all, s.kill = dialAll(b, c.dir, nodes), func(names ...string) { // without killNodes's waits, which would hide a failover
			victims := slices.DeleteFunc(slices.Clone(pids), func(n node) bool { return !slices.Contains(names, n.Name) })
			for _, n := range victims {
				c.freeze(n.KeeperPID)
			}
			for _, n := range victims {
				c.signal(n.PID, syscall.SIGKILL)
				c.signal(n.KeeperPID, syscall.SIGKILL)
			}
		}
		s.addLoad(settle(b, s.all, c.sentBy))
		s.commit()
		s.farm()
		c.timeFences(f, nodes*scaleRanks, rounds)
		s.failover()
		s.loseATenth()
		c.stop()
	}
}

// sentBy has the kernel say what a node's daemon has sent on each TCP connection, by descriptor.
func (c *cluster) sentBy(node string) map[string]int64 {
	line := regexp.MustCompile(fmt.Sprintf(`pid=%d,fd=(\d+).* bytes_acked:(\d+)`, c.node(node).PID))
	sent := map[string]int64{}
	for _, found := range line.FindAllStringSubmatch(c.tool("ss", "-HOtinp"), -1) {
		sent[found[1]], _ = strconv.ParseInt(found[2], 10, 64)
	}
	return sent
}

// timeFences runs a job of real ranks that fence once, and one that fences so many times more.
func (c *cluster) timeFences(f figures, ranks, more int) {
	job := func(rounds int) time.Duration {
		args := strings.Fields(fmt.Sprintf("run -n %d wireup %d 0 2 %d", ranks, rounds, cardSize))
		return c.try(args...).expect(0).expectLines(fmt.Sprintf("ok size=%d rounds=%d", ranks, rounds)).cmd.took
	}
	once := job(1)
	f.addTime("job", once)
	f.addTime("fence-pmi", (job(1+more)-once)/time.Duration(more))
}
