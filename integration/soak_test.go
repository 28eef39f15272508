package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

var soakTime = flag.Duration("soak", 0, "run the soak test for this long; its caches take a quarter of an hour to fill")

// gauge is something that a node holds, and how much it may grow from the middle third of a soak to the last.
type gauge struct {
	name string
	// Sizes rise and fall with collection and compaction, so their peak counts.
	// Counts jump with each job, so their median does.
	summary      func([]float64) float64
	share, slack float64
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

var (
	heapGoal     = gauge{"daemon heap goal MiB", slices.Max[[]float64], 0.02, 1}
	daemonMemory = gauge{"daemon memory MiB", slices.Max[[]float64], 0.1, 0}
	keeperMemory = gauge{"keeper memory MiB", slices.Max[[]float64], 0, 2}
	diskSpace    = gauge{"disk MiB", slices.Max[[]float64], 0.1, 1}
	fileCount    = gauge{"files", median, 0, 10}
	goroutines   = gauge{"daemon goroutines", median, 0, 5}
	daemonFiles  = gauge{"daemon descriptors", median, 0, 5}
	keeperFiles  = gauge{"keeper descriptors", median, 0, 5}
)

// judge summarizes each third of the samples, and reports whether the last is level with the one before.
func (g gauge) judge(samples []float64) (thirds [3]float64, level bool) {
	for i := range thirds {
		thirds[i] = g.summary(samples[i*len(samples)/3 : (i+1)*len(samples)/3])
	}
	return thirds, thirds[2] <= thirds[1]*(1+g.share)+g.slack
}

func TestTheSoakTellsALeakFromACache(t *testing.T) {
	var cache, leak []float64
	for i := range 300 {
		cache, leak = append(cache, float64(min(i, 80)+i%7)), append(leak, float64(80+i/4+i%7))
	}
	for _, g := range []gauge{heapGoal, daemonMemory, keeperMemory, diskSpace, fileCount, goroutines, daemonFiles, keeperFiles} {
		_, level := g.judge(cache)
		equal(t, g.name+" of a cache is level", level, true)
		_, level = g.judge(leak)
		equal(t, g.name+" of a leak is level", level, false)
	}
}

type series struct {
	gauge
	samples []float64
}

// readings holds a series for each place and gauge.
type readings map[string]*series

func (r readings) add(place string, g gauge, value float64) {
	key := g.name + ", " + place
	if r[key] == nil {
		r[key] = &series{gauge: g}
	}
	r[key].samples = append(r[key].samples, value)
}

func (r readings) addDir(place, dir string) {
	files := 0.0
	_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error {
		files++
		return nil
	})
	r.add(place, diskSpace, diskUsage(dir)/(1<<20))
	r.add(place, fileCount, files)
}

func (r readings) addNode(t *testing.T, n node, metrics string) {
	r.add(n.Name, heapGoal, numberAfter(t, metrics, "\ngo_memstats_next_gc_bytes")/(1<<20))
	r.add(n.Name, goroutines, numberAfter(t, metrics, "\ngo_goroutines"))
	r.add(n.Name, daemonMemory, anonymousMiB(t, n.PID))
	r.add(n.Name, keeperMemory, anonymousMiB(t, n.KeeperPID))
	r.add(n.Name, daemonFiles, descriptors(t, n.PID))
	r.add(n.Name, keeperFiles, descriptors(t, n.KeeperPID))
	r.addDir(n.Name, n.DataDir)
}

func (r readings) judge(t *testing.T) {
	for _, key := range slices.Sorted(maps.Keys(r)) {
		if len(r[key].samples) < 3 {
			t.Fatal("the run was too short to judge")
		}
		thirds, level := r[key].judge(r[key].samples)
		if t.Logf("%-32s %7.1f", key, thirds); !level {
			t.Errorf("%s keeps growing: %.0f", key, r[key].samples)
		}
	}
}

func numberAfter(t testing.TB, text, label string) (number float64) {
	t.Helper()
	_, rest, _ := strings.Cut(text, label)
	if _, err := fmt.Sscan(rest, &number); err != nil {
		t.Fatalf("no number follows %q in %s", label, abridge(text))
	}
	return number
}

// anonymousMiB leaves out mapped files, as the Raft log is counted as disk.
func anonymousMiB(t testing.TB, pid int) float64 {
	t.Helper()
	return numberAfter(t, procFile(pid, "status"), "RssAnon:") / 1024
}

func descriptors(t testing.TB, pid int) float64 {
	t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	check(t, err)
	return float64(len(entries))
}

// soakStep is one round of a part of the load, on a client of its own.
type soakStep func(ctx context.Context, g *client.Client, round int) error

func (c *cluster) soakSteps() map[string]soakStep {
	options := client.JobOptions{Dir: c.path(), Env: c.env}
	finish := func(ctx context.Context, g *client.Client, id proc.JobID, want string) error {
		job, err := g.Attach(ctx, id, client.Streams{Stdout: io.Discard})
		if err == nil && job.State != want {
			err = fmt.Errorf("job %d is %s: %s", id, job.State, job.Reason)
		}
		_, pruneErr := g.Prune(ctx, 0, id)
		return errors.Join(err, pruneErr)
	}
	return map[string]soakStep{
		"farms of 20 tasks": func(ctx context.Context, g *client.Client, round int) error {
			tasks, _ := client.Array("1-20")
			farm := client.FarmSpec{JobOptions: options, Tasks: tasks, Command: []string{"echo", "{}"}}
			farm.Name = "farm" + strconv.Itoa(round)
			id, err := g.SubmitFarm(ctx, farm)
			if err != nil {
				return err
			}
			return finish(ctx, g, id, "done")
		},
		"runs of 4 ranks": func(ctx context.Context, g *client.Client, round int) error {
			script, want := `touch "$MUSTER_TMPDIR/file"; echo in; muster fence`, "done"
			if round%3 == 0 { // the other ranks must then be killed
				script, want = `[ $MUSTER_RANK = 0 ] && exit 3; exec sleep 600`, "failed"
			}
			id, err := g.Submit(ctx, client.RunSpec{JobOptions: options, MapBy: "node", Apps: []client.App{{Argv: []string{"sh", "-c", script}, Ranks: 4}}})
			if err != nil {
				return err
			}
			return finish(ctx, g, id, want)
		},
		"watches of 10 writes": func(ctx context.Context, g *client.Client, round int) error {
			after, err := g.Revision(ctx)
			for i := 0; i < 10 && err == nil; i++ { // large enough to fill the caches, and to compact the log often
				_, err = g.Put(ctx, fmt.Sprint("soak/", round, "/", i), make([]byte, 48<<10))
			}
			if err != nil {
				return err
			}
			seen := 0
			for entry, err := range g.Watch(ctx, "soak/", after) {
				if err == nil {
					_, err = g.Delete(ctx, entry.Key)
				}
				if seen++; err != nil || seen == 10 {
					return err
				}
			}
			return errors.New("the watch ended")
		},
	}
}

// soakLoad repeats a step, through one daemon after another, until stopping is closed.
func (c *cluster) soakLoad(step soakStep, nodes int, stopping <-chan struct{}) (rounds int, _ error) {
	for tick := time.Tick(4 * time.Second); ; rounds++ {
		select {
		case <-stopping:
			return rounds, nil
		case <-tick:
		}
		ctx, cancel := context.WithTimeout(c.t.Context(), patience)
		g, err := client.Dial(ctx, client.Config{Dir: c.dir, Via: nodeName(rounds % nodes)})
		if err == nil {
			err = errors.Join(step(ctx, g, rounds), g.Close())
		}
		if cancel(); err != nil {
			return rounds, err
		}
	}
}

func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("run by `make soak`")
	}
	c := up(t, 4)
	nodes, web, urls := c.nodes(), c.reader(t), decode[[]struct{ HTTP string }](c, "nodes")
	lasting := []*command{c.start("events", "--follow"), c.start("kv", "watch", "unwritten/")}
	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for name, step := range c.soakSteps() {
		load.Go(func() {
			rounds, err := c.soakLoad(step, len(nodes), ctx.Done())
			if t.Logf("%d %s", rounds, name); err != nil {
				t.Errorf("%s: %v", name, err)
				stop()
			}
		})
	}
	taken := readings{}
	defer taken.judge(t) // even if the run is cut short
	for notify.Pause(ctx, 5*time.Second, nil) {
		for i, n := range nodes {
			metrics, _ := web.get(urls[i].HTTP+"/metrics", 200)
			web.get(urls[i].HTTP+"/v1/jobs", 200)
			taken.addNode(t, n, metrics)
		}
		taken.addDir("checkpoints", filepath.Join(c.dir, "launches"))
		taken.addDir("TMPDIR", c.tmp())
	}
	for _, cmd := range lasting {
		equal(t, fmt.Sprint(cmd.Args[1:], " is running"), cmd.running(), true)
	}
}
