package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	heapFloor = 32 << 20
	// Go's defaults: a heap grows by usualPercent between collections, and the least
	// at which one starts is that percentage of leastHeap.
	usualPercent = 100
	leastHeap    = 4 << 20
	// busyCycle is the longest time between collections of a process that needs the floor.
	busyCycle = time.Second
)

// collection is garbage whose cleanup tells of the collector's next run. Its
// pointer keeps it from sharing an allocation with something that lives.
type collection struct{ _ *int }

// paceCollector keeps the collector from running after every other megabyte of
// output while the heap is small, by allowing heapFloor more garbage. An idle
// process is allowed none, or its garbage would pile up as high. A ballast would
// not do: one that is made late is cleared, and so takes memory.
func paceCollector(last time.Time, percent int) {
	runtime.AddCleanup(new(collection), func(struct{}) {
		now, next := time.Now(), usualPercent
		if now.Sub(last) <= busyCycle {
			next += int(100 * heapFloor / max(metric("/gc/heap/live:bytes"), leastHeap))
		}
		if next != percent { // setting it stops the world
			debug.SetGCPercent(next)
		}
		paceCollector(now, next)
	}, struct{}{})
}

func metric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
