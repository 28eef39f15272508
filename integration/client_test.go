package integration

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster-hpc/muster/client"
)

func expectError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got the error %v, want %v", what, err, want)
	}
}

func TestGoClient(t *testing.T) {
	t.Parallel()
	c, ctx := up(t, 3), t.Context()
	g := c.dial("node2")
	revision, err := g.Put(ctx, "key", []byte("value"))
	check(t, err)
	for _, options := range [][]client.Option{nil, {client.Stale()}} {
		got, err := g.Get(ctx, "key", options...)
		check(t, err)
		equal(t, "value", string(got.Value), "value")
		equal(t, "revision", got.Revision, revision)
	}
	_, err = g.Get(ctx, "missing")
	expectError(t, "a missing key", err, client.ErrNotFound)
	_, err = g.Put(ctx, "key", nil, client.IfRevision(0))
	expectError(t, "a lost compare-and-set", err, client.ErrConflict)
	_, err = g.Put(ctx, "key", make([]byte, maxValue+1))
	expectError(t, "an oversized value", err, client.ErrInvalid)
	_, err = client.Dial(ctx, client.Config{Dir: c.path()})
	expectError(t, "an empty directory", err, client.ErrNoCluster)
	check(t, g.Close())
	if _, err := g.Get(ctx, "key"); err == nil {
		t.Error("a closed client still answers")
	}
}

func TestGoClientInsideARank(t *testing.T) {
	needGo(t, "gorank")
	t.Parallel()
	newCluster(t).try("run", "--local", "3", "--slots", "1", "gorank").expect(0).
		expectLines("0 heard from node2", "1 heard from node0", "2 heard from node1")
}

func TestGoClientRunsAJobWhileItsOtherCallsGoOn(t *testing.T) {
	t.Parallel()
	c, ctx := up(t, 2), t.Context()
	g := c.dial("")
	id, err := g.Submit(ctx, client.RunSpec{
		JobOptions: client.JobOptions{Dir: c.path(), Env: c.env},
		Apps:       []client.App{{Ranks: 1, Argv: []string{"sh", "-c", "echo ready; until muster kv get word; do sleep 0.05; done; exit 3"}}},
	})
	check(t, err)
	var stdout buffer
	var ended client.Job
	var attachErr error
	var attaching sync.WaitGroup
	attaching.Go(func() { ended, attachErr = g.Attach(ctx, id, client.Streams{Stdout: &stdout}) })
	c.await("output", func() bool { return stdout.String() != "" })
	_, err = g.Put(ctx, "word", []byte("go"))
	check(t, err)
	attaching.Wait()
	check(t, attachErr)
	equal(t, "output", stdout.String(), "ready\ngo")
	equal(t, "exit code", *ended.ExitCode, 3)
}

// A compare-and-set that was applied and then retried must not report a conflict.
func TestRetriedWritesTakeEffectOnce(t *testing.T) {
	t.Parallel()
	const writers = 16
	c := up(t, 3)
	g := c.dial("")
	var writes atomic.Uint64
	var stop atomic.Bool
	var writing sync.WaitGroup
	finish := func() {
		stop.Store(true)
		writing.Wait()
	}
	defer finish()
	for i := range writers {
		writing.Go(func() {
			for revision := uint64(0); !stop.Load(); writes.Add(1) {
				var err error
				if revision, err = g.Put(t.Context(), strconv.Itoa(i), nil, client.IfRevision(revision)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 5 {
		want := writes.Load() + 100
		c.await("more writes", func() bool { return writes.Load() >= want || t.Failed() })
		c.killDaemon(c.head())
	}
	finish()
	revision, err := g.Revision(t.Context())
	check(t, err)
	equal(t, "writes applied", revision, writes.Load())
}

func TestUpdateNode(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	check(t, c.dial("node2").UpdateNode(t.Context(), client.NodeUpdate{Aliases: []string{"big"}, Slots: new(5)}))
	expectUpdated := func() {
		t.Helper()
		n := c.node("node2")
		equal(t, "slots and CPUs", [2]int{n.Slots, n.CPUs}, [2]int{5, 2})
		equal(t, "another node's slots", c.node("node1").Slots, 2)
		equal(t, "ranks", c.run("run", "--host", "big", "sh", "-c", "echo $MUSTER_NODE"), strings.Repeat("node2\n", 5))
		equal(t, "--via the alias", decode[status](c, "status", "--via", "big").AnsweredBy, "node2")
	}
	expectUpdated()
	c.killDaemon("node2")
	expectUpdated()
	expectError(t, "negative slots", c.dial("node2").UpdateNode(t.Context(), client.NodeUpdate{Slots: new(-1)}), client.ErrInvalid)
}
