package integration

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// figures collects each trial's measurements by unit, and reports their medians.
type figures struct {
	b      *testing.B
	values map[string][]float64
}

func newFigures(b *testing.B) figures {
	f := figures{b, map[string][]float64{}}
	b.Cleanup(func() {
		b.ReportMetric(0, "ns/op")
		for unit, values := range f.values {
			slices.Sort(values)
			b.ReportMetric((values[(len(values)-1)/2]+values[len(values)/2])/2, unit)
		}
	})
	return f
}

// atSizes runs trials at several sizes, to show what grows faster than its work.
func atSizes(b *testing.B, sizes []int, trial func(f figures, size int)) {
	for _, size := range sizes {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			f := newFigures(b)
			for b.Loop() {
				trial(f, size)
			}
		})
	}
}

func (f figures) add(unit string, value float64) {
	f.values[unit] = append(f.values[unit], value)
	if testing.Verbose() {
		fmt.Printf("%s: %.5g %s\n", f.b.Name(), value, unit)
	}
}

func (f figures) addTime(what string, took time.Duration) { f.add(what+"-ms", took.Seconds()*1000) }

func (f figures) time(what string, do func()) {
	began := time.Now()
	do()
	f.addTime(what, time.Since(began))
}

// work is time, and the CPU time too, which other loads on the machine hardly move.
func (f figures) work(what string, do func()) {
	before := cpuTime()
	f.time(what, do)
	f.addTime(what+"-cpu", cpuTime()-before)
}

func usage(who int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage) // cannot fail for a valid who
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// surveying is the CPU time that cpuTime has taken itself.
var surveying time.Duration

// cpuTime is that of this process and the clusters' processes, with all the children that they have waited for.
func cpuTime() time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	total := usage(syscall.RUSAGE_SELF) + usage(syscall.RUSAGE_CHILDREN) - surveying
	began := usage(syscall.RUSAGE_THREAD)
	for _, p := range processesUnder(suiteDir) {
		stat := procFile(p.pid, "stat")
		if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) > 14 {
			for _, field := range fields[11:15] { // its own and its children's, in hundredths of a second
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * 10 * time.Millisecond
			}
		}
	}
	surveying += usage(syscall.RUSAGE_THREAD) - began
	return total
}
