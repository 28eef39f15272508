package integration

import (
	"fmt"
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

// cpuTime is that of this process and the clusters' processes, with all the children that they have waited for.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // cannot fail for these
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for _, p := range processesUnder(suiteDir) {
		stat := procFile(p.pid, "stat")
		if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) > 14 {
			for _, field := range fields[11:15] { // its own and its children's, in hundredths of a second
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * 10 * time.Millisecond
			}
		}
	}
	return total
}
