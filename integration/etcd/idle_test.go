package etcd

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// idleTime is how long one trial watches an idle member.
const idleTime = 3 * time.Second

// BenchmarkIdle measures members that nothing is asked of. Muster has a fourth
// node, outside Raft, and each figure includes the keeper.
func BenchmarkIdle(b *testing.B) {
	ours, theirs := startMusterNodes(b, "4").members(), startEtcd(b).members()
	watched := map[string]member{
		"muster-head": ours[0], "muster-voter": ours[1], "muster-replica": ours[3], "etcd-head": theirs[0], "etcd-voter": theirs[1],
	}
	shares := map[string][]float64{}
	for b.Loop() {
		before := map[string]float64{}
		for name, m := range watched {
			before[name] = m.processorTime(b)
		}
		time.Sleep(idleTime)
		for name, m := range watched {
			shares[name] = append(shares[name], 100*(m.processorTime(b)-before[name])/float64(idleTime))
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, m := range watched {
		b.ReportMetric(median(shares[name]), name+"-%core")
		b.ReportMetric(m.sum(b, "smaps_rollup", "Pss:")*1024/1e6, name+"-MB")
	}
}

// processorTime is in nanoseconds.
func (m member) processorTime(b *testing.B) float64 { return m.sum(b, "task/*/schedstat", "") }

// sum adds up the numbers that follow a label in some files of the member's under /proc.
func (m member) sum(b *testing.B, pattern, label string) (total float64) {
	for _, pid := range m.pids {
		paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))
		check(b, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			check(b, err)
			_, rest, _ := strings.Cut(string(text), label)
			number, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
			check(b, err)
			total += number
		}
	}
	return total
}
