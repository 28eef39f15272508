package integration

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/proc"
)

// timedFence is a fence that all nodes of a faked job begin together. Each rank
// brings so many bytes: under a key of its own as in PMI, or else in one value
// for its node as in PMIx.
type timedFence struct {
	name  string
	bytes int
	keyed bool

	ready, ended sync.WaitGroup
	start        chan struct{}
}

func (f *timedFence) card(rank proc.Rank) (key, value string) {
	return "card-" + strconv.Itoa(int(rank)), fmt.Sprintf("%0*d", f.bytes, rank)[:f.bytes]
}

func (f *timedFence) run(p keeper.FakedPart) (err error) {
	defer f.ended.Done()
	f.ready.Done()
	<-f.start
	var own []byte
	for _, rank := range p.Ranks {
		if key, value := f.card(rank); f.keyed {
			err = errors.Join(err, p.Put(rank, key, value))
		} else {
			own = append(own, value...)
		}
	}
	all, fenceErr := p.Fence(own)
	key, want := f.card(proc.Rank(p.Size-1) - p.Ranks[0])
	if got, _ := p.Get(key); f.keyed && got != want || !f.keyed && len(all) != p.Size*f.bytes {
		return fmt.Errorf("the fence brought %d bytes, and %q for %s", len(all), got, key)
	}
	return errors.Join(err, fenceErr)
}

// BenchmarkScaleFence runs a job with 64 faked ranks on each node.
func BenchmarkScaleFence(b *testing.B) {
	atSizes(b, []int{10, 100, 1000}, func(f figures, nodes int) {
		fences := []*timedFence{{name: "empty"}, {name: "pmix-64B", bytes: cardSize}, {name: "pmi-64B", bytes: cardSize, keyed: true}}
		large := nodes > 100
		if large { // every node holds the values several times, up to 21 GB in all; with a key for each they would take 33
			fences = fences[:2]
			defer debug.SetMemoryLimit(debug.SetMemoryLimit(15 << 30))
		}
		for _, fence := range fences {
			fence.start = make(chan struct{})
			fence.ready.Add(nodes)
			fence.ended.Add(nodes)
		}
		failures, exit := make(chan error, nodes), make(chan struct{})
		cluster := crowded(nodes, 10*time.Minute)
		cluster.part = func(p keeper.FakedPart) (err error) {
			for _, fence := range fences {
				err = errors.Join(err, fence.run(p))
			}
			failures <- err
			<-exit
			return err
		}
		c := cluster.start(f.b)
		defer c.stop()
		f.work("launch", func() {
			_, err := c.client.Submit(f.b.Context(), client.RunSpec{Apps: []client.App{{Argv: []string{"true"}, Ranks: scaleRanks * nodes}}})
			check(f.b, err)
			fences[0].ready.Wait()
		})
		for _, fence := range fences {
			fence.ready.Wait()
			heap := liveHeap()
			f.work(fence.name, func() {
				close(fence.start)
				fence.ended.Wait()
			})
			f.add(fence.name+"-heap-KB/node", (liveHeap()-heap)/1000/float64(nodes))
		}
		var err error
		for range nodes {
			err = cmp.Or(err, <-failures)
		}
		if large { // each daemon hears of every rank's exit, which would take longer than all the rest
			c.killNodes(slices.Collect(maps.Keys(c.hosts))...)
			close(exit)
		} else {
			f.work("exit", func() {
				close(exit)
				awaitSuccess(f.b, c.client, 1)
			})
		}
		check(f.b, err)
	})
}
