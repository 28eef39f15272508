package keeper

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

const testTime = 20 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a Keeper with a clock that only the test moves, and pretended processes.
type rig struct {
	*Keeper
	t   *testing.T
	now atomic.Int64

	mu        sync.Mutex
	events    []string
	processes []*fakeProcess
}

// newRig returns once the keeper, which starts without a lease, has paused.
func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.Keeper = New(Config{
		Name: "n", Cluster: "test", ClusterDir: "/cluster", Spool: spool.Dir(t.TempDir()), Scratch: t.TempDir(),
		Starter: r, Clock: r.clock, Solitude: time.Hour, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(func() {
		r.Leave()
		<-r.Left()
	})
	r.expect("pause")
	return r
}

func (r *rig) clock() time.Duration { return time.Duration(r.now.Load()) }

// leaseEnd is near, since the keeper looks at its clock that often in real time.
func (r *rig) leaseEnd() time.Duration { return r.clock() + 2*time.Millisecond }

func (r *rig) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, fmt.Sprintf(format, args...))
}

func (r *rig) Pause()  { r.note("pause") }
func (r *rig) Resume() { r.note("resume") }

// Start does not refuse during a pause, so that only the lease holds it back.
func (r *rig) Start(spec child.Spec) (child.Process, error) {
	if spec.Argv[0] == "missing" {
		return nil, &child.StartError{Code: child.CodeNotFound, Message: "missing: not found"}
	}
	p := &fakeProcess{rig: r, spec: spec, exited: make(chan struct{})}
	p.stdin = r.inherit(spec.Files[0])
	if len(spec.Files) > pmiFD {
		p.pmi = r.inherit(spec.Files[pmiFD])
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.processes = append(r.processes, p)
	p.pid = len(r.processes)
	r.events = append(r.events, fmt.Sprint("start ", p.pid))
	return p, nil
}

// inherit keeps a descriptor open beyond the process's exit, as one of its children might.
func (r *rig) inherit(fd uintptr) *os.File {
	file := os.NewFile(uintptr(must(syscall.Dup(int(fd)))), "inherited")
	r.t.Cleanup(func() { _ = file.Close() })
	return file
}

func (r *rig) process(pid int) *fakeProcess {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.processes[pid-1]
}

func (r *rig) eventually(holds func() bool) bool {
	poll, timeout := time.Tick(time.Millisecond), time.After(testTime)
	for !holds() {
		select {
		case <-poll:
		case <-timeout:
			return false
		}
	}
	return true
}

// expect waits for the next events, which must be exactly these.
func (r *rig) expect(want ...string) {
	r.t.Helper()
	var got []string
	r.eventually(func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got, r.events = append(got, r.events...), nil
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		r.t.Fatalf("got events %q, want %q", got, want)
	}
}

// order gives orders that are newer than the last, with a lease.
func (r *rig) order(parts ...PartOrder) []Need {
	return must(r.obey(r.t.Context(), Orders{Index: r.orders.Index + 1, LeaseUntil: r.leaseEnd(), Parts: parts}))
}

func job(id proc.JobID) PartOrder { return PartOrder{Run: fsm.RunID{Job: id}} }

// send launches a job whose ranks are on the given nodes. The keeper's is 0.
func (r *rig) send(id proc.JobID, spec fsm.Spec, nodes ...proc.Vpid) {
	if spec.Grace = time.Minute; spec.Apps == nil {
		spec.Apps = []fsm.App{{Argv: []string{"a.out"}}}
	}
	must(r.launch(r.t.Context(), Launching{Run: job(id).Run, Spec: &spec, Map: proc.NewMap(nodes)}))
}

// expectNews waits for the news after those committed, which must be exactly these.
func (r *rig) expectNews(committed uint64, want ...string) {
	r.t.Helper()
	r.eventually(func() bool {
		r.journal.mu.Lock()
		defer r.journal.mu.Unlock()
		return r.journal.first+uint64(len(r.journal.news)) >= committed+uint64(len(want))
	})
	var got []string
	for _, news := range must(r.journal.collect(r.t.Context(), committed)).News {
		got = append(got, describe(news))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("got news %q, want %q", got, want)
	}
}

func describe(n fsm.News) string {
	switch {
	case n.Started != nil:
		return fmt.Sprint("started ", n.Started.PIDs)
	case n.Exited != nil:
		return strings.TrimSuffix(fmt.Sprintf("rank %d exited %d, stopped %v", n.Exited.Rank, n.Exited.Code, n.Exited.Stopped), ", stopped false")
	case n.Fenced != nil:
		return fmt.Sprint("fenced ", len(n.Fenced.Cards))
	case n.Failure != nil:
		return fmt.Sprintf("failed %d: %s", n.Failure.Status, n.Failure.Reason)
	}
	return "finished"
}

type fakeProcess struct {
	rig    *rig
	spec   child.Spec
	pid    int
	stdin  *os.File
	pmi    *os.File
	once   sync.Once
	code   int
	exited chan struct{}
}

func (p *fakeProcess) end(code int, before func()) {
	p.once.Do(func() {
		before()
		p.code = code
		close(p.exited)
	})
}

func (p *fakeProcess) exit(code int)           { p.end(code, func() {}) }
func (p *fakeProcess) PID() int                { return p.pid }
func (p *fakeProcess) Exited() <-chan struct{} { return p.exited }
func (p *fakeProcess) Gone() <-chan struct{}   { return p.exited }
func (p *fakeProcess) Exit() child.Exit        { return child.Exit{Code: p.code} }
func (p *fakeProcess) Signal(s syscall.Signal) { p.rig.note("signal %d with %d", p.pid, s) }

func (p *fakeProcess) Terminate(grace time.Duration) {
	p.end(143, func() { p.rig.note("end %d within %v", p.pid, grace) })
}
