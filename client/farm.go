package client

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

// DefaultMaxNodeLosses is how many nodes may be lost under one task before it fails.
const DefaultMaxNodeLosses = 3

// Tasks is a farm's inputs, ten million at most.
type Tasks = tasklist.List

// Array returns a task for each number of a list such as "1-100:5,200".
func Array(ranges string) (Tasks, error) { return tasklist.ParseArray(ranges) }

// Values returns a task for each value.
func Values(values []string) (Tasks, error) { return tasklist.FromValues(values) }

// Lines returns a task for each line that is not blank. Errors call the input name.
func Lines(r io.Reader, name string) (Tasks, error) { return tasklist.ReadLines(r, name) }

// CSV returns a task for each row below the header. Errors call the input name.
// A first row that looks like units, or a last that looks like totals, is an error.
func CSV(r io.Reader, name string) (Tasks, error) { return tasklist.ReadCSV(r, name) }

// WholeCSV is [CSV] for an input whose rows are all tasks, whatever they look like.
func WholeCSV(r io.Reader, name string) (Tasks, error) { return tasklist.ReadWholeCSV(r, name) }

// FarmSpec describes a farm of independent tasks. Its Timeout is each task's.
// If it has a Name, tasks that an earlier farm of that name has done are skipped,
// and the rest get the new environment. It is refused if that farm had another Dir.
type FarmSpec struct {
	JobOptions
	Tasks Tasks
	// Command has {} for a task's value, or {name} for a CSV column. With no
	// Command, each value is a line for /bin/sh.
	Command []string
	// Output, with the same placeholders, names a file for each task's stdout.
	Output string

	// What each task needs; CPUs defaults to 1. Memory is in bytes, and is
	// counted but not enforced.
	CPUs, GPUs int
	Memory     int64
	// Ranks makes each task a parallel job of that size, which needs slots instead.
	Ranks      int
	MaxRunning int
	// Priority orders farms. Only one above 0 goes before parallel jobs.
	Priority int

	// Retries is how often a task that failed by itself runs again.
	Retries int
	// MaxFails stops the farm once so many tasks have failed; 0 never does.
	MaxFails int
	// MaxNodeLosses defaults to [DefaultMaxNodeLosses].
	MaxNodeLosses uint8

	// IgnoreDir resumes a Name although it last ran in another directory.
	IgnoreDir bool
	// EnvChanged, if set, is told the names of the variables that differ from
	// those of the farm whose tasks are skipped, if any do.
	EnvChanged func(names []string)
}

// Check finds what is wrong with a farm, as far as that needs no cluster.
func (f *FarmSpec) Check() error {
	_, err := f.farmSpec()
	return err
}

func (f *FarmSpec) farmSpec() (fsm.Spec, error) {
	spec, err := f.spec()
	if err != nil {
		return spec, err
	}
	if f.Ranks > 0 && (f.CPUs > 1 || f.GPUs > 0 || f.Memory > 0) {
		return spec, fault.Invalid.Errorf("a task of several ranks takes one slot for each, and cannot also ask for CPUs, memory or GPUs")
	}
	spec.Apps = []App{{Argv: f.Command}}
	if len(f.Command) == 0 {
		spec.Apps[0].Argv = []string{"/bin/sh", "-c", "{}"}
	}
	spec.Farm = &fsm.FarmSpec{
		Tasks: f.Tasks, Shell: len(f.Command) == 0, Output: f.Output, Needs: fsm.Resources{CPUs: cmp.Or(f.CPUs, 1), Memory: f.Memory, GPUs: f.GPUs},
		Ranks: f.Ranks, MaxRunning: f.MaxRunning, Priority: f.Priority,
		Retries: f.Retries, MaxFails: f.MaxFails, MaxDeaths: cmp.Or(f.MaxNodeLosses, DefaultMaxNodeLosses),
	}
	if f.Name != "" {
		resolved, _ := filepath.EvalSymlinks(spec.Dir) // it need exist only on the nodes
		spec.Farm.RealDir, spec.Farm.IgnoreDir = cmp.Or(resolved, spec.Dir), f.IgnoreDir
	}
	if err := cmp.Or(checkText(&spec), spec.CheckFarm()); err != nil || f.Output == "" {
		return spec, err
	}
	command, _ := spec.Command() // just checked
	if err := command.CheckOutputs(&f.Tasks); err != nil {
		return spec, fault.Invalid.Errorf("%v", err)
	}
	return spec, nil
}

// SubmitFarm queues a farm, whole or not at all.
func (c *Client) SubmitFarm(ctx context.Context, farm FarmSpec) (proc.JobID, error) {
	spec, err := farm.farmSpec()
	if err != nil {
		return 0, err
	}
	needs := fsm.Spec{Farm: &fsm.FarmSpec{Needs: spec.Farm.Needs, Ranks: farm.Ranks}}
	fitting, err := connect.Call(ctx, c.session, api.Fit, api.FitQuery{Spec: needs, Hosts: farm.Hosts})
	if err != nil {
		return 0, err
	}
	spec.Hosts = fitting.Hosts
	result, err := c.session.Commit(ctx, &fsm.Submit{Spec: spec})
	if farm.EnvChanged != nil && result.Changed != "" {
		farm.EnvChanged(strings.Split(result.Changed, "="))
	}
	return result.Job, err
}

// Retry runs again what did not succeed in a job, and tasks whose output is gone.
func (c *Client) Retry(ctx context.Context, id proc.JobID) error {
	_, err := c.session.Commit(ctx, &fsm.Retry{Job: id})
	return err
}

// Why says in plain words why a process, or with the wildcard rank a job,
// waits, ran again or failed. The wording is for people, and may change.
func (c *Client) Why(ctx context.Context, name proc.Name) ([]string, error) {
	return connect.Call(ctx, c.session, api.Why, name)
}

// Prune forgets jobs that have ended, with their keys and output, and returns
// how many. Without ids it takes all that ended at least age ago.
func (c *Client) Prune(ctx context.Context, age time.Duration, ids ...proc.JobID) (int, error) {
	result, err := c.session.Commit(ctx, &fsm.Prune{Jobs: ids, Age: int64(age)})
	return result.Count, err
}
