package integration

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/transport"
)

// spread calls do for each number below n, from so many goroutines.
func spread(t testing.TB, n, workers int, do func(i int) error) {
	errs := make(chan error, workers)
	for worker := range workers {
		go func() {
			var err error
			for i := worker; i < n && err == nil; i += workers {
				err = do(i)
			}
			errs <- err
		}()
	}
	for range workers {
		check(t, <-errs)
	}
}

// lineCounter is the stdout of a command whose output is too large to keep.
type lineCounter int

func (n *lineCounter) Write(data []byte) (int, error) {
	*n += lineCounter(bytes.Count(data, []byte("\n")))
	return len(data), nil
}

// timeLines times a command that must print so many lines.
func (c *cluster) timeLines(f figures, what string, want int, args ...string) {
	var got lineCounter
	cmd := c.command(args...)
	cmd.Stdout = &got
	f.work(what, func() { cmd.start().wait().expect(0) })
	equal(c.t, "lines of "+what, int(got), want)
}

func timeList[T any](f figures, what string, want int, list iter.Seq2[T, error]) {
	got := 0
	f.work(what, func() {
		for _, err := range list {
			if got++; err != nil {
				f.b.Fatal(err)
			}
		}
	})
	equal(f.b, "items of "+what, got, want)
}

// timePages follows an HTTP list to its end. Each item has the field once.
func (r reader) timePages(f figures, what string, want int, base, path, field string) {
	got := 0
	f.work(what, func() {
		for path != "" {
			body, next := r.get(base+path, 200)
			got, path = got+strings.Count(body, `"`+field+`":`), next
		}
	})
	equal(f.b, "items of "+what, got, want)
}

// widthKey scatters keys, so that they are not written in order.
func widthKey(i int) string { return fmt.Sprintf("key/%08x", uint32(i)*2654435761) }

func BenchmarkWidthKeys(b *testing.B) {
	atSizes(b, []int{100_000, 1_000_000}, func(f figures, keys int) {
		c, ctx, value := up(f.b, 3), f.b.Context(), make([]byte, 256)
		defer c.stop()
		g := c.dial("")
		f.work("put", func() {
			spread(f.b, keys, 512, func(i int) error { _, err := g.Put(ctx, widthKey(i), value); return err })
		})
		timeList(f, "ls-go", keys, g.List(ctx, "key/"))
		c.timeLines(f, "ls-cli", keys, "kv", "ls")
		f.work("del", func() {
			spread(f.b, keys, 512, func(i int) error { _, err := g.Delete(ctx, widthKey(i)); return err })
		})
	})
}

// BenchmarkWidthValues writes and reads one value of so many bytes, through a follower.
func BenchmarkWidthValues(b *testing.B) {
	atSizes(b, []int{1, maxValue / 10, maxValue}, func(f figures, size int) {
		c, ctx, value := up(f.b, 3), f.b.Context(), make([]byte, size)
		defer c.stop()
		_, _ = rand.Read(value)
		via := c.othersThan(c.head())[0]
		g := c.dial(via)
		for range 5 {
			f.time("put-go", func() {
				_, err := g.Put(ctx, "key", value)
				check(f.b, err)
			})
			f.time("get-go", func() {
				got, err := g.Get(ctx, "key")
				check(f.b, err)
				equal(f.b, "the value is whole", bytes.Equal(got.Value, value), true)
			})
			f.addTime("put-cli", c.command("kv", "put", "--via", via, "key", "-").withInput(value).start().wait().expect(0).cmd.took)
			got := c.try("kv", "get", "--via", via, "key").expect(0)
			equal(f.b, "the value is whole", got.stdout == string(value), true)
			f.addTime("get-cli", got.cmd.took)
		}
	})
}

// BenchmarkWidthWatchers makes a thousand writes, one at a time: alone, beside
// watchers of other keys, and until watchers of that key have seen them all.
func BenchmarkWidthWatchers(b *testing.B) {
	const writes = 1000
	atSizes(b, []int{100, 1000}, func(f figures, watchers int) {
		c := up(f.b, 3)
		defer c.stop()
		ctx, cancel := context.WithCancel(f.b.Context())
		defer cancel()
		writer, seen := c.dial(c.head()), make(chan error, watchers)
		write := func(key string) {
			spread(f.b, writes, 1, func(int) error { _, err := writer.Put(ctx, key, make([]byte, 256)); return err })
		}
		f.work("alone", func() { write("unwatched") })
		for range watchers {
			g := c.dial(c.head())
			go func() {
				n := 0
				for _, err := range g.Watch(ctx, "watched", writes) {
					if n++; n == writes || err != nil {
						seen <- err
						return
					}
				}
			}()
		}
		f.work("unwatched", func() { write("unwatched") })
		f.work("watched", func() {
			write("watched")
			for range watchers {
				check(f.b, <-seen)
			}
		})
	})
}

// BenchmarkWidthWatchCommands makes a thousand writes, until so many `kv watch` have printed them.
func BenchmarkWidthWatchCommands(b *testing.B) {
	const writes = 1000
	atSizes(b, []int{10, 100}, func(f figures, watchers int) {
		c := up(f.b, 3)
		defer c.stop()
		head, commands := c.head(), make([]*command, watchers)
		writer := c.dial(head)
		put := func(value string) error { _, err := writer.Put(f.b.Context(), "watched", []byte(value)); return err }
		check(f.b, put("first"))
		for i := range commands {
			commands[i] = c.command("kv", "watch", "--via", head, "--after", "0", "watched").start().awaitOutput("first", 1)
			defer commands[i].terminate()
		}
		f.work("watched", func() {
			spread(f.b, writes, 1, func(int) error { return put("later") })
			for _, cmd := range commands {
				cmd.awaitOutput("later", writes)
			}
		})
	})
}

// BenchmarkWidthJobs queues jobs of one `true` behind one that fills the cluster, lists them, and lets them run.
func BenchmarkWidthJobs(b *testing.B) {
	for _, kind := range []string{"run", "farm", "command"} {
		b.Run(kind, func(b *testing.B) {
			atSizes(b, []int{1000, 10_000}, func(f figures, jobs int) { queueJobs(f, kind, jobs) })
		})
	}
}

func queueJobs(f figures, kind string, jobs int) {
	c, ctx := up(f.b, 3), f.b.Context()
	defer c.stop()
	blocker := c.detach("sleep", "1000")
	c.awaitRunning(blocker)
	g, options := c.dial(""), client.JobOptions{Dir: c.path(), Env: c.env}
	one, err := client.Array("1")
	check(f.b, err)
	f.work("submit", func() {
		spread(f.b, jobs, 8, func(int) (err error) {
			switch kind {
			case "command":
				err = c.command("run", "--detach", "-n", "1", "true").Run()
			case "farm":
				_, err = g.SubmitFarm(ctx, client.FarmSpec{JobOptions: options, Tasks: one, Command: []string{"true"}})
			default:
				_, err = g.Submit(ctx, client.RunSpec{JobOptions: options, Apps: []client.App{{Argv: []string{"true"}, Ranks: 1}}})
			}
			return err
		})
	})
	timeList(f, "jobs-go", jobs+1, g.Jobs(ctx))
	c.timeLines(f, "jobs-cli", jobs+2, "jobs")
	c.reader(f.b).timePages(f, "jobs-http", jobs+1, c.httpURL(0), "/v1/jobs?limit=4096", "kind")
	f.work("drain", func() {
		c.run("cancel", blocker)
		awaitStatus(f.b, g, "the jobs to end", func(s client.Status) bool { return s.Pending+s.Running == 0 })
	})
	c.timeLines(f, "done-cli", jobs+1, "jobs", "--state", "done")
}

// BenchmarkWidthTasks runs a farm from a file, with a line of output for each task, and reads all about it.
func BenchmarkWidthTasks(b *testing.B) {
	atSizes(b, []int{100_000, 1_000_000}, func(f figures, tasks int) {
		faked := fakery{nodes: 3, slots: 4, loopback: true, task: func(task keeper.Task, stdout *spool.Buffer) fsm.Effort {
			stdout.Add([]byte(task.Values[0] + "\n"))
			return fsm.Effort{PID: 1 + int32(task.Task), Started: time.Now().UnixNano(), Millis: uint32(task.Task), PeakKiB: 4096}
		}}.start(f.b)
		defer faked.stop()
		c, ctx, g := newCluster(f.b), f.b.Context(), faked.client
		c.env = append(c.env, "MUSTER_DIR="+string(faked.dir))
		c.write("input", strings.ReplaceAll(seq(1, tasks), "\n", "/of/the/survey/sample.fastq\n"))
		c.timeLines(f, "each-accept", 1, "farm", "--detach", "--each", "input", "echo")
		f.work("each-run", func() { awaitSuccess(f.b, g, 1) })
		c.timeLines(f, "ps-cli", tasks+1, "ps", "1")
		c.timeLines(f, "ps-json", tasks+1, "ps", "1", "--json")
		c.timeLines(f, "ps-failed", 1, "ps", "1", "--state", "failed")
		timeList(f, "ps-go", tasks, g.Processes(ctx, 1))
		readerOf(f.b, string(faked.dir)).timePages(f, "ps-http", tasks, c.httpURL(0), "/v1/jobs/1/procs?limit=4096", "rank")
		c.timeLines(f, "logs-cli", tasks, "logs", "1")
	})
}

// BenchmarkWidthFence has real ranks on four nodes put 64 bytes each through PMI, and fence.
func BenchmarkWidthFence(b *testing.B) {
	needC(b, "wireup")
	atSizes(b, []int{256, 2560}, func(f figures, ranks int) {
		c := up(f.b, 4, "--slots", strconv.Itoa(ranks/4))
		defer c.stop()
		c.timeFences(f, ranks, 20)
	})
}

// fetchSnapshot has a daemon send its state as it would to another, and returns the size.
func (c *cluster) fetchSnapshot() int64 {
	dir := clusterdir.Dir(c.dir)
	secret, err := dir.Secret()
	check(c.t, err)
	link, err := connect.DialChannel(c.t.Context(), transport.NewDialer(transport.TCP{}, secret, 0), dir.Contacts()[0], transport.Snapshot)
	check(c.t, err)
	defer link.Close()
	size, err := io.Copy(io.Discard, link)
	check(c.t, err)
	return size
}

// BenchmarkWidthState fills three voters with so many megabytes, in values of 4,000 bytes.
func BenchmarkWidthState(b *testing.B) {
	atSizes(b, []int{100, 1000}, func(f figures, megabytes int) {
		c, ctx, value := up(f.b, 3), f.b.Context(), make([]byte, 4000)
		defer c.stop()
		_, _ = rand.Read(value)
		g, keys := c.dial(""), megabytes*250
		f.work("fill", func() {
			spread(f.b, keys, 256, func(i int) error { _, err := g.Put(ctx, widthKey(i), value); return err })
		})
		f.add("fill-elections", float64(c.status().Term-1))
		answers := func(node string) {
			c.await(node+" to answer", func() bool { return c.try("kv", "get", "--via", node, widthKey(keys-1)).stdout == string(value) })
		}
		f.work("snapshot", func() {
			if size := c.fetchSnapshot(); size < int64(keys*len(value)) {
				f.b.Errorf("the snapshot has %d bytes", size)
			}
		})
		f.work("join", func() {
			c.startDaemon("late")
			answers("late")
		})
		voter := c.othersThan(c.head())[0]
		f.work("restart-voter", func() {
			c.kill(c.node(voter).PID)
			answers(voter)
		})
		f.time("down", func() { c.run("down") })
		f.work("resume", func() {
			c.run("up")
			answers(voter)
		})
	})
}
