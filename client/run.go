package client

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

// DefaultGrace is how long a process has between SIGTERM and SIGKILL.
const DefaultGrace = 5 * time.Second

// maxSpecSize bounds a job's commands and environment; exec takes less anyway.
const maxSpecSize = 8 << 20

type (
	// App is one program of a job: its Argv, and how many Ranks run it. A job of
	// one program may leave Ranks 0, for a rank in every slot.
	App = fsm.App
	// Host is a node, by Name, that a job may use, with at most Slots of its slots (0 for all).
	Host = api.Host
)

// JobOptions is what all kinds of job have in common.
type JobOptions struct {
	Name string
	// Dir and Env default to the caller's.
	Dir string
	Env []string
	// Hosts restricts the job to some nodes.
	Hosts []Host
	// Timeout limits each attempt; 0 does not.
	Timeout time.Duration
	// Grace defaults to [DefaultGrace].
	Grace time.Duration
	// After is a job that must succeed before this one starts.
	After proc.JobID
}

// RunSpec describes a parallel job.
type RunSpec struct {
	JobOptions
	Apps []App
	// MapBy is as for --map-by: slot (the default), node, ppr:2:package:PE=4 and so on.
	// Adding :rank=node stands for --rank-by node, and :hwtcpus for --use-hwthread-cpus.
	MapBy         string
	Oversubscribe bool
	// BindTo is none, core, numa, package or hwthread. By default only MapBy binds ranks.
	BindTo string
	// ReportBindings starts each rank's stderr with where it is bound.
	ReportBindings bool
	// Slots may name the cores of each rank instead, as after slot= in a rankfile.
	Slots []string
	// Restarts is how many times the job starts again after losing a node.
	Restarts int
	// OnRankFailure is abort (the default), continue or respawn. With respawn,
	// Restarts is how many times each rank may start again, by default 3.
	OnRankFailure string
	// Stdin is the rank that reads [Streams.Stdin]. With nil, all ranks read end of file.
	Stdin *proc.Rank
	// Parent is set by Muster itself, for a task of several ranks.
	Parent *fsm.Parent
}

func (o *JobOptions) spec() (spec fsm.Spec, err error) {
	if o.Timeout < 0 || o.Grace < 0 {
		return spec, fault.Invalid.Errorf("a time limit or grace cannot be negative")
	}
	spec = fsm.Spec{Name: o.Name, Env: o.Env, Timeout: o.Timeout, Grace: cmp.Or(o.Grace, DefaultGrace), After: o.After}
	if spec.Env == nil {
		spec.Env = os.Environ()
	}
	spec.Dir, err = filepath.Abs(o.Dir)
	return spec, err
}

// checkText refuses what exec would.
func checkText(spec *fsm.Spec) error {
	texts := slices.Concat(spec.Env, []string{spec.Name, spec.Dir})
	for _, app := range spec.Apps {
		texts = slices.Concat(texts, app.Argv, app.Env, []string{app.Dir})
	}
	size := 0
	for _, text := range texts {
		if size += len(text) + 1; strings.ContainsRune(text, 0) {
			return fault.Invalid.Errorf("a job's command, directory and environment cannot hold a NUL byte")
		}
	}
	if size > maxSpecSize {
		return fault.Invalid.Errorf("a job's command and environment may take %d bytes, not %d", maxSpecSize, size)
	}
	return nil
}

func (c *Client) fit(ctx context.Context, run *RunSpec) (spec fsm.Spec, ranks proc.Map, err error) {
	if spec, err = run.spec(); err != nil {
		return spec, ranks, err
	}
	if spec.Policy, err = place.ParsePolicy(run.MapBy); err != nil {
		return spec, ranks, fault.Invalid.Errorf("%v", err)
	}
	if spec.Binding, err = spec.Policy.Binding(run.BindTo); err != nil {
		return spec, ranks, fault.Invalid.Errorf("%v", err)
	}
	if run.Restarts < 0 {
		return spec, ranks, fault.Invalid.Errorf("the number of restarts cannot be negative")
	}
	tolerance := slices.Index([]string{fsm.Abort: "abort", fsm.Continue: "continue", fsm.Respawn: "respawn"}, cmp.Or(run.OnRankFailure, "abort"))
	if tolerance < 0 {
		return spec, ranks, fault.Invalid.Errorf("on a rank's failure a job can abort, continue or respawn, not %q", run.OnRankFailure)
	}
	if spec.OnRankFailure = fsm.Tolerance(tolerance); spec.OnRankFailure == fsm.Continue && run.Restarts > 0 {
		return spec, ranks, fault.Invalid.Errorf("a job that continues without its lost ranks cannot also restart")
	}
	spec.Slots, spec.ReportBindings = run.Slots, run.ReportBindings
	spec.Policy.Oversubscribe = spec.Policy.Oversubscribe || run.Oversubscribe
	spec.Apps, spec.Restarts, spec.Stdin, spec.Parent = slices.Clone(run.Apps), run.Restarts, run.Stdin, run.Parent
	for i, app := range spec.Apps {
		if app.Dir != "" && !filepath.IsAbs(app.Dir) {
			spec.Apps[i].Dir = filepath.Join(spec.Dir, app.Dir)
		}
	}
	if err := checkText(&spec); err != nil {
		return spec, ranks, err
	}
	if spec.Parent != nil { // its farm has been fitted, and waits for nodes that have gone
		return spec, ranks, nil
	}
	fitting, err := connect.Call(ctx, c.session, api.Fit, api.FitQuery{Spec: fsm.Spec{Apps: spec.Apps, Policy: spec.Policy}, Hosts: run.Hosts})
	if err == nil && run.Stdin != nil && int(*run.Stdin) >= fitting.Map.Size() {
		err = fault.Invalid.Errorf("cannot send stdin to rank %d of a job of size %d", *run.Stdin, fitting.Map.Size())
	}
	spec.Hosts = fitting.Hosts
	return spec, fitting.Map, err
}

// Place returns where a job's ranks would go if the cluster were idle.
func (c *Client) Place(ctx context.Context, run RunSpec) (proc.Map, error) {
	_, ranks, err := c.fit(ctx, &run)
	return ranks, err
}

// Submit queues a job, which starts when there are slots for it. One that the
// cluster could never hold fails with [ErrInvalid].
func (c *Client) Submit(ctx context.Context, run RunSpec) (proc.JobID, error) {
	spec, _, err := c.fit(ctx, &run)
	if err != nil {
		return 0, err
	}
	result, err := c.session.Commit(ctx, &fsm.Submit{Spec: spec})
	return result.Job, err
}

// Cancel has a job's processes sent SIGTERM, and after its grace SIGKILL. It
// does not wait for that, and does nothing to a job that has ended.
func (c *Client) Cancel(ctx context.Context, id proc.JobID) error {
	return c.Interrupt(ctx, id, syscall.SIGTERM)
}

// Interrupt is Cancel on behalf of a signal, which gives the job its exit status.
func (c *Client) Interrupt(ctx context.Context, id proc.JobID, signal syscall.Signal) error {
	outcome := fsm.Outcome{Cause: fsm.Cancellation, Status: 128 + int(signal)}
	_, err := c.session.Commit(ctx, &fsm.Stop{Job: id, Outcome: outcome})
	return err
}

// Signal sends a signal to one process of a running job, or with the wildcard rank to all.
func (c *Client) Signal(ctx context.Context, to proc.Name, signal syscall.Signal) error {
	if signal < 1 || signal > 64 {
		return fault.Invalid.Errorf("there is no signal %d", int(signal))
	}
	_, err := c.session.Commit(ctx, &fsm.Signal{To: to, Number: int(signal)})
	return err
}

// Wait returns a job once it has ended and all its processes are gone. Whether
// it succeeded is in its ExitCode, not in the error.
func (c *Client) Wait(ctx context.Context, id proc.JobID) (Job, error) {
	var job Job
	err := c.track(ctx, id, func(p api.Progress) bool {
		job = p.Job
		return true
	})
	return job, err
}

// track reports each change of a job until it ends or report returns false.
func (c *Client) track(ctx context.Context, id proc.JobID, report func(api.Progress) bool) error {
	for query := (api.ProgressQuery{Job: id}); ; {
		progress, err := connect.Call(ctx, c.session, api.AwaitJob, query)
		if err != nil {
			return err
		}
		if progress.Changed > query.After && (!report(progress) || progress.Job.ExitCode != nil) {
			return nil
		}
		query.After = progress.Changed
	}
}
