package etcd

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	valueSize = 256
	keyCount  = 10_000
	// burst is how long one trial of a rate lasts.
	burst = time.Second
)

// compare takes a figure from each system in turn, once an iteration, and
// reports the medians and their ratio.
func compare(b *testing.B, unit string, measure func(system int) float64) {
	figures := make([][]float64, len(systems))
	for b.Loop() {
		for i := range systems {
			figures[i] = append(figures[i], measure(i))
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, system := range systems {
		b.ReportMetric(median(figures[i]), system.name+"-"+unit)
	}
	b.ReportMetric(median(figures[0])/median(figures[1]), "muster/etcd")
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

// rate returns how many calls a second so many callers complete between them.
// Calls are numbered from 0.
func rate(b *testing.B, callers int, call func(n int) error) float64 {
	var calls atomic.Int64
	var over atomic.Bool
	var all sync.WaitGroup
	began := time.Now()
	time.AfterFunc(burst, func() { over.Store(true) })
	for range callers {
		all.Go(func() {
			for !over.Load() {
				if err := call(int(calls.Add(1) - 1)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds()
}

// connectAll starts each system, and connects to its member at a place in members.
func connectAll(b *testing.B, place int) (connections []connection) {
	for _, system := range systems {
		c := system.start(b).members()[place].dial()
		b.Cleanup(func() { check(b, c.Close()) })
		connections = append(connections, c)
	}
	return connections
}

func randomValue(size int) []byte {
	value := make([]byte, size)
	rand.Read(value)
	return value
}

func keyOf(n int) string { return "key/" + strconv.Itoa(n%keyCount) }

// BenchmarkPut writes through one client of the head. The largest value is about the largest that etcd takes.
func BenchmarkPut(b *testing.B) {
	for _, load := range []struct{ writers, size int }{{1, valueSize}, {64, valueSize}, {512, valueSize}, {64, 1}, {64, 16 << 10}, {1, 1 << 20}} {
		b.Run(fmt.Sprintf("writers=%d/bytes=%d", load.writers, load.size), func(b *testing.B) {
			heads, value := connectAll(b, 0), randomValue(load.size)
			compare(b, "puts/s", func(system int) float64 {
				return rate(b, load.writers, func(n int) error { return heads[system].put(b.Context(), keyOf(n), value) })
			})
		})
	}
}

// BenchmarkGet reads through one client of a follower.
func BenchmarkGet(b *testing.B) {
	const keys = 100
	followers, value := connectAll(b, 1), randomValue(valueSize)
	for _, c := range followers {
		for n := range keys {
			check(b, c.put(b.Context(), keyOf(n), value))
		}
	}
	for _, kind := range []string{"linearizable", "stale"} {
		for _, readers := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/readers=%d", kind, readers), func(b *testing.B) {
				compare(b, "gets/s", func(system int) float64 {
					return rate(b, readers, func(n int) error {
						got, err := followers[system].get(b.Context(), keyOf(n%keys), kind == "stale")
						if err == nil && !bytes.Equal(got, value) {
							err = fmt.Errorf("%s returned another value", systems[system].name)
						}
						return err
					})
				})
			})
		}
	}
}

// BenchmarkFailover times from a signal to the head of a new cluster to the
// next acknowledged write, by a connected client of a follower.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range []struct {
		name   string
		signal syscall.Signal
	}{{"killed", syscall.SIGKILL}, {"frozen", syscall.SIGSTOP}} {
		b.Run(fault.name, func(b *testing.B) {
			compare(b, "ms", func(system int) float64 {
				s := systems[system].start(b)
				defer s.stop()
				return timeFailover(b, s.members(), fault.signal).Seconds() * 1000
			})
		})
	}
}

func timeFailover(b *testing.B, members []member, signal syscall.Signal) time.Duration {
	c, head := members[1].dial(), members[0].pids[0]
	defer c.Close()
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	check(b, putUntilAcknowledged(ctx, c))
	began := time.Now()
	check(b, syscall.Kill(head, signal))
	if signal == syscall.SIGSTOP {
		defer func() { check(b, syscall.Kill(head, syscall.SIGCONT)) }()
	}
	check(b, putUntilAcknowledged(ctx, c))
	return time.Since(began)
}

// putUntilAcknowledged is impatient for etcd's sake: a write that it forwards
// to a dead leader is dropped, and would be waited for until it times out.
func putUntilAcknowledged(ctx context.Context, c connection) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		err := c.put(attempt, "key", nil)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}
