package integration

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// trials collects times, whose median a stray slow one does not move.
type trials []time.Duration

func (ts trials) medianMS() float64 {
	sorted := slices.Sorted(slices.Values(ts))
	return (sorted[(len(ts)-1)/2] + sorted[len(ts)/2]).Seconds() * 1000 / 2
}

func (ts trials) report(b *testing.B) {
	b.ReportMetric(0, "ns/op") // hides the mean, which includes the preparations
	b.ReportMetric(ts.medianMS(), "median-ms")
	b.ReportMetric(slices.Max(ts).Seconds()*1000, "worst-ms")
}

// BenchmarkFailover times kill -9 of the head's daemon to the next acknowledged
// write, through a client that is already connected.
func BenchmarkFailover(b *testing.B) {
	for _, clientOf := range []string{"survivor", "head"} {
		b.Run("client-of-"+clientOf, func(b *testing.B) {
			var times trials
			for b.Loop() {
				times = append(times, timeFailover(b, clientOf == "head"))
			}
			times.report(b)
		})
	}
}

// timeFailover uses a new cluster, whose head is the daemon that clients try first.
func timeFailover(b *testing.B, viaHead bool) time.Duration {
	c := up(b, 3)
	defer c.stop()
	head, via := c.node(c.head()), ""
	if !viaHead {
		via = c.othersThan(head.Name)[0]
	}
	g := c.dial(via)
	defer g.Close()
	before, err := g.Status(b.Context())
	check(b, err)
	equal(b, "the client is the head's", before.AnsweredBy == head.Name, viaHead)
	_, err = g.Put(b.Context(), "key", nil)
	check(b, err)

	began := time.Now()
	c.signal(head.PID, syscall.SIGKILL)
	_, err = g.Put(b.Context(), "key", nil)
	took := time.Since(began)
	check(b, err)
	return took
}

func BenchmarkUp(b *testing.B)   { timeUp(b, "3") }
func BenchmarkUp64(b *testing.B) { timeUp(b, "64") }

func timeUp(b *testing.B, nodes string) {
	var times trials
	for b.Loop() {
		c := newCluster(b)
		times = append(times, c.try("up", "--local", nodes).expect(0).cmd.took)
		c.stop()
	}
	times.report(b)
}

// BenchmarkMap100000 reads an allocation of 100,000 nodes, and prints the place of a rank on each.
func BenchmarkMap100000(b *testing.B) {
	c := newCluster(b)
	c.write("hosts", strings.ReplaceAll(seq(1, 100_000), "\n", "n slots=64\n"))
	dryRun := []string{"run", "--dry-run", "--json", "--map-by", "ppr:1:node"}
	measure := func(prepare func() *command) func(*testing.B) {
		return func(b *testing.B) {
			var times trials
			for b.Loop() {
				r := prepare().start().wait().expect(0)
				equal(b, "ranks", strings.Count(r.stdout, `"rank"`), 100_000)
				times = append(times, r.cmd.took)
			}
			times.report(b)
		}
	}
	b.Run("hostfile", measure(func() *command { return c.command(append(dryRun, "--hostfile", "hosts")...) }))
	b.Run("slurm", measure(func() *command {
		return c.command(dryRun...).withEnv("SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=n[1-100000]", "SLURM_TASKS_PER_NODE=64(x100000)")
	}))
}
