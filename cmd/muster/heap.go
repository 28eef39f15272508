package main

import (
	"runtime"
	"time"
)

const (
	heapFloor = 32 << 20
	// busyCycle is the longest time between collections of a process that needs the floor.
	busyCycle = time.Second
)

// collection is garbage whose cleanup tells of the collector's next run. Its
// pointer keeps it from sharing an allocation with something that lives.
type collection struct{ _ *int }

// paceCollector keeps the collector from running after every other megabyte of
// output while the heap is small, with a floor that is never touched and so takes
// no memory. An idle process has none, or its garbage would pile up as high.
func paceCollector(last time.Time, floor []byte) {
	runtime.AddCleanup(new(collection), func(struct{}) {
		now := time.Now()
		if now.Sub(last) > busyCycle {
			floor = nil
		} else if floor == nil {
			floor = make([]byte, heapFloor)
		}
		paceCollector(now, floor)
	}, struct{}{})
}
