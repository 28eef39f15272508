package integration

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// writer puts numbered keys without pause, and remembers those acknowledged.
type writer struct {
	cluster *cluster
	done    chan struct{}

	mu       sync.Mutex
	stopping bool
	acked    []string
}

func (c *cluster) startWriter() *writer {
	w, connection := &writer{cluster: c, done: make(chan struct{})}, c.dial("")
	go func() {
		defer close(w.done)
		for i, stopping := 0, false; !stopping && c.t.Context().Err() == nil; i++ {
			key := fmt.Sprintf("key/%d", i)
			_, err := connection.Put(c.t.Context(), key, []byte(key))
			w.mu.Lock()
			if stopping = w.stopping; err == nil {
				w.acked = append(w.acked, key)
			}
			w.mu.Unlock()
			time.Sleep(time.Millisecond)
		}
	}()
	return w
}

func (w *writer) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.acked)
}

func (w *writer) awaitMore() {
	w.cluster.t.Helper()
	want := w.count() + 20
	w.cluster.await("more acknowledged writes", func() bool { return w.count() >= want })
}

func (w *writer) stop() {
	w.mu.Lock()
	w.stopping = true
	w.mu.Unlock()
	<-w.done
}

// expectAllKept requires that every daemon that is up has every acknowledged key.
func (w *writer) expectAllKept() {
	c := w.cluster
	c.t.Helper()
	for _, name := range c.othersThan() {
		values := map[string]string{}
		for _, e := range decode[[]entry](c, "kv", "ls", "key/", "--via", name) {
			values[e.Key] = e.Value
		}
		for _, key := range w.acked {
			if values[key] != key {
				c.t.Fatalf("%s has %q for %s, one of %d acknowledged keys", name, values[key], key, len(w.acked))
			}
		}
	}
}

func TestFiveNodesSurviveTheLossOfThree(t *testing.T) {
	t.Parallel()
	c := up(t, 5, shortTimeout)
	w := c.startWriter()
	var dead []string
	for range 3 {
		c.awaitVoters(dead...)
		w.awaitMore()
		dead = append(dead, c.head())
		c.killNodes(dead[len(dead)-1])
	}
	w.awaitMore()
	for _, name := range dead {
		c.awaitNode(name, "lost")
	}
	w.awaitMore()
	w.stop()
	w.expectAllKept()
	equal(t, "tolerates", c.status().Tolerates, 0)
	c.try("run", "echo", "ok").expect(0).expectLines("ok", "ok", "ok", "ok")
}

func TestEverythingKilledThenUp(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 2, 5} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			t.Parallel()
			c := up(t, size)
			c.try("run", "-n", "1", "sh", "-c", "echo kept; exit 3").expect(3)
			running := c.detach("--restarts", "1", "sh", "-c", `[ $MUSTER_ATTEMPT = 1 ] || sleep 600`)
			c.awaitRunning(running)
			queued := c.detach("-n", "1", "echo", "queued")
			before := c.nodes()
			w := c.startWriter()
			w.awaitMore()
			c.killNodes(c.othersThan()...)
			w.stop()
			c.try("status").expect(125, "no cluster")

			c.run("up")
			w.expectAllKept()
			if after := c.nodes(); !slices.EqualFunc(before, after, func(a, b node) bool { return a.Name == b.Name && a.Vpid == b.Vpid && a.Slots == b.Slots }) {
				t.Errorf("the nodes were %+v, and are %+v", before, after)
			}
			c.try("attach", "1").expect(3).expectLines("kept")
			c.run("wait", running)
			c.try("attach", queued).expect(0).expectLines("queued")
			equal(t, "the next job", c.detach("true"), "4")
		})
	}
}

func TestWithoutAQuorum(t *testing.T) {
	t.Parallel()
	for _, survivor := range []string{"head", "voter", "replica"} {
		t.Run(survivor, func(t *testing.T) {
			t.Parallel()
			c := up(t, 4)
			name := find(c.nodes(), func(n node) bool { return n.Role == survivor }).Name
			c.run("kv", "put", "key", "value")
			c.awaitRunning(c.detach("-n", "2", "--host", name, "sleep", "600"))
			c.run("status", "--via", name)
			c.killNodes(c.othersThan(name)...)

			refused := []*command{c.start("kv", "put", "key", "other"), c.start("kv", "get", "key"), c.start("run", "--detach", "true")}
			ask := func(args ...string) string {
				return c.try(append(args, "--json")...).expect(0).expectWithin(2 * time.Second).stdout
			}
			equal(t, "lookup is stale", parse[rank](t, ask("lookup", "1.1")).Stale, true)
			equal(t, "nodes is stale", parse[[]node](t, ask("nodes"))[3].Stale, true)
			equal(t, "ps is stale", parse[[]rank](t, ask("ps", "1"))[1].Stale, true)
			if s := parse[status](t, ask("status")); !s.Stale || s.Head != "" || s.Tolerates != 0 {
				t.Errorf("the status is %+v", s)
			}
			c.try("ps", "1").expect(0, "stale")
			equal(t, "a stale read", c.run("kv", "get", "key", "--stale"), "value")
			for _, cmd := range refused {
				cmd.wait().expect(125, "quorum")
			}
			c.run("down")
			equal(t, "processes after down", len(c.processes()), 0)
		})
	}
}

func TestWipedNodeReturnsAsANewMember(t *testing.T) {
	t.Parallel()
	// The founder must not take its empty disk for a new cluster.
	c := up(t, 3, shortTimeout)
	c.run("kv", "put", "key", "value")
	old := c.node("node0")
	c.killNodes("node0")
	check(t, os.RemoveAll(old.DataDir))
	c.startDaemon("node0")
	c.await("node0 to return", func() bool { return c.node("node0").PID != old.PID })
	c.awaitVoters()
	equal(t, "vpid", c.node("node0").Vpid, old.Vpid)
	equal(t, "its copy", c.run("kv", "get", "key", "--via", "node0"), "value")

	c.killNodes("node1")
	c.run("kv", "put", "key", "with its vote")
}

func TestUpWithOneNodeWiped(t *testing.T) {
	t.Parallel()
	c := up(t, 3, "--node-timeout=1h")
	c.run("kv", "put", "key", "value")
	data := c.node("node0").DataDir
	c.run("down")
	check(t, os.RemoveAll(data))
	c.run("up")
	equal(t, "tolerates", c.status().Tolerates, 1)
	equal(t, "its copy", c.run("kv", "get", "key", "--via", "node0"), "value")
}

func TestFinishedJobsDoNotStartAgain(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.run("run", "sh", "-c", "echo $MUSTER_RANK >> starts")
	c.killDaemon(c.head())
	c.run("down")
	c.run("up")
	c.run("run", "true")
	equal(t, "starts", len(lines(c.read("starts"))), 6)
}
