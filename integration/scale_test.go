package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/membership"
)

// crowd is a client of each daemon of a cluster, by name.
type crowd map[string]*client.Client

func dialAll(t testing.TB, dir string, nodes int) crowd {
	all := crowd{}
	for i := range nodes {
		all[nodeName(i)] = dial(t, dir, nodeName(i))
	}
	return all
}

func (all crowd) close(names ...string) {
	for _, name := range names {
		_ = all[name].Close()
		delete(all, name)
	}
}

// persistently repeats a call that fails. A daemon that shares its process with
// a thousand others may take longer to answer than a client waits.
func persistently(call func() error) (err error) {
	within(4*patience, func() bool {
		err = call()
		return err == nil
	})
	return err
}

// broadcast writes a value, and returns once every daemon has it. They are
// watched, not asked, so only the feed can bring it.
func (all crowd) broadcast(t testing.TB, via string, value []byte) {
	var revision uint64
	check(t, persistently(func() (err error) {
		revision, err = all[via].Put(t.Context(), "news", value)
		return err
	}))
	errs := make(chan error, len(all))
	for _, g := range all {
		go func() {
			errs <- persistently(func() (err error) {
				for _, err = range g.Watch(t.Context(), "news", revision-1) {
					break
				}
				return err
			})
		}()
	}
	for range all {
		check(t, <-errs)
	}
}

// headLoad is what the head sends for a commit.
type headLoad struct {
	connections int     // that carry every entry: the feed's and Raft's
	copies      float64 // all that it sends, as a multiple of the value
}

// measureHead takes from sentBy the bytes that a node has sent on each of its connections.
func measureHead[Conn comparable](t testing.TB, all crowd, sentBy func(node string) map[Conn]int64) (load headLoad) {
	const commits, size = 2, 64 << 10
	head := awaitStatus(t, all[nodeName(0)], "a head", func(client.Status) bool { return true }).Head
	before := sentBy(head)
	for range commits {
		all.broadcast(t, head, make([]byte, size))
	}
	for conn, sent := range sentBy(head) {
		sent -= before[conn]
		if load.copies += float64(sent) / (commits * size); sent >= commits*size {
			load.connections++
		}
	}
	return load
}

// settle waits until the head feeds no more than its own children, since a node
// is its child for a while if it finds no place in the tree.
func settle[Conn comparable](t testing.TB, all crowd, sentBy func(node string) map[Conn]int64) (load headLoad) {
	voters, _ := membership.Quota(len(all))
	streams := 8 + voters - 1
	if !within(patience, func() bool {
		load = measureHead(t, all, sentBy)
		return load.connections == streams && load.copies < float64(streams)+0.5
	}) {
		t.Fatalf("among %d nodes the head sends %+v; want %d of each", len(all), load, streams)
	}
	return load
}

func TestHeadSendsNoMoreInALargerCluster(t *testing.T) {
	for _, nodes := range []int{20, 120} {
		c := fakery{nodes: nodes, slots: 1, dilation: 20}.start(t)
		settle(t, dialAll(t, string(c.dir), nodes), c.sentBy)
		c.stop()
	}
}

func TestEachWatchGetsItsOwnChangesAmongOthers(t *testing.T) {
	g, _ := startFakedNodes(t, 1)
	ctx, ofNode := t.Context(), client.OfNode(0)
	watch := func(prefix string, options ...client.Option) <-chan string {
		seen := make(chan string, 1)
		go func() {
			var keys []string
			for entry, err := range g.Watch(ctx, prefix, 0, options...) {
				if keys = append(keys, entry.Key); err != nil || strings.HasSuffix(entry.Key, "end") {
					seen <- fmt.Sprint(keys, err)
					return
				}
			}
		}()
		return seen
	}
	wants := map[string]<-chan string{
		"[a ab abc abend] <nil>": watch("a"), "[ab abc abend] <nil>": watch("ab"), "[b end] <nil>": watch("", ofNode), "[quiet-end] <nil>": watch("quiet"),
	}
	put := func(key string, size int, options ...client.Option) {
		_, err := g.Put(ctx, key, make([]byte, size), options...)
		check(t, err)
	}
	for _, key := range []string{"a", "ab", "b", "abc"} {
		put(key, 1)
	}
	put("b", 1, ofNode)
	for range fsm.HistorySize>>20 + 1 { // which pushes all that is before it out of the history
		put("bulk", 1<<20)
	}
	put("abend", 1)
	put("end", 1, ofNode)
	put("quiet-end", 1)
	for want, seen := range wants {
		equal(t, "changes", <-seen, want)
	}
}
