package main

import (
	"runtime"
	"testing"
	"time"
)

func TestTheHeapHasAFloorOnlyWhileItIsBusy(t *testing.T) {
	collectUntil := func(floor bool, pause time.Duration) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(pause) {
			if goal := metric("/gc/heap/goal:bytes"); goal >= heapFloor == floor {
				return
			}
			runtime.GC()
		}
		t.Fatalf("collections %v apart left the goal at %d bytes", pause, metric("/gc/heap/goal:bytes"))
	}
	paceCollector(time.Now(), usualPercent)
	collectUntil(true, time.Millisecond)
	collectUntil(false, busyCycle*11/10)
	collectUntil(true, time.Millisecond)
	if live := metric("/gc/heap/live:bytes"); live >= heapFloor {
		t.Errorf("the floor takes memory: %d bytes are live", live)
	}
}
