package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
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

// broadcast writes a value, and returns once every daemon has it. They are
// watched, not asked, so only the feed can bring it.
func (all crowd) broadcast(t testing.TB, via string, value []byte) {
	revision, err := all[via].Put(t.Context(), "news", value)
	check(t, err)
	errs := make(chan error, len(all))
	for _, g := range all {
		go func() {
			for _, err := range g.Watch(t.Context(), "news", revision-1) {
				errs <- err
				return
			}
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

func (c *fakedCluster) measureHead(t testing.TB, all crowd) (load headLoad) {
	const commits, size = 2, 64 << 10
	head := awaitStatus(t, c.client, "a head", func(client.Status) bool { return true }).Head
	before := c.hosts[head].sent()
	for range commits {
		all.broadcast(t, head, make([]byte, size))
	}
	for conn, sent := range c.hosts[head].sent() {
		sent -= before[conn]
		if load.copies += float64(sent) / (commits * size); sent >= commits*size {
			load.connections++
		}
	}
	return load
}

func TestHeadSendsNoMoreInALargerCluster(t *testing.T) {
	const feeds, followers = 8, 4
	for _, nodes := range []int{20, 120} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			c := fakery{nodes: nodes, slots: 1, dilation: 20}.start(t)
			all := dialAll(t, string(c.dir), nodes)
			var load headLoad
			// A node is the head's child until it has found its place in the tree.
			if !within(patience, func() bool {
				load = c.measureHead(t, all)
				return load.connections == feeds+followers && load.copies < feeds+followers+0.5
			}) {
				t.Errorf("the head sends %+v", load)
			}
		})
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
