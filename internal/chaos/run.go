package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

const (
	// betweenFaults lets the workload get going again.
	betweenFaults = 200 * time.Millisecond
	// commandGrace is how long the user's command has between SIGTERM and SIGKILL.
	commandGrace = 5 * time.Second
)

// Config describes a run.
type Config struct {
	Dir   clusterdir.Dir // new or empty
	Nodes int
	Seed  uint64
	// Faults go on for Duration, or if Count is set until there have been so many.
	Duration    time.Duration
	Count       int
	Kinds       []string // none for all
	NodeTimeout time.Duration
	// Command, if set, takes the place of the farms and fences. It runs here with
	// MUSTER_DIR set, and faults go on until it ends or Duration does.
	Command []string
	Struck  func(Fault)
}

// Report is how a run went.
type Report struct {
	Seed       uint64   `json:"seed"`
	Seconds    float64  `json:"seconds"`
	Faults     []Fault  `json:"faults"`
	Operations int      `json:"operations"`
	Jobs       int      `json:"jobs"`
	Findings   []string `json:"findings"`
}

type run struct {
	Config
	target  Target
	names   []string
	scratch string
	began   time.Time
	keys    atomic.Uint64

	mu       sync.Mutex
	evidence Evidence
	findings []string // of the run itself
}

func (r *run) note(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.findings = append(r.findings, err.Error())
	}
}

// Check refuses a run that could not be carried out.
func (c *Config) Check() error {
	if entries, _ := os.ReadDir(string(c.Dir)); len(entries) > 0 {
		return fmt.Errorf("%s is not empty; a chaos run wipes nodes, so it needs a new directory", c.Dir)
	}
	for _, name := range c.Kinds {
		if !slices.Contains(Kinds(), name) {
			return fmt.Errorf("there is no fault %q; the faults are %s", name, strings.Join(Kinds(), ", "))
		}
	}
	if c.Command == nil {
		return nil
	}
	_, err := exec.LookPath(c.Command[0])
	return err
}

// Run starts a cluster, breaks it under a workload, stops it, and audits. The config must have passed Check.
func Run(ctx context.Context, config Config) (report Report, err error) {
	holding, err := config.Dir.Use() // the cluster is transient, so it ends by itself if this process is killed
	if err != nil {
		return report, err
	}
	defer holding.Close()
	r := &run{Config: config, target: Target{config.Dir}, scratch: config.Dir.Path("workload")}
	r.evidence.Heard = map[proc.JobID]string{}
	request := boot.Request{Local: config.Nodes, Slots: 4, NodeTimeout: config.NodeTimeout, Transient: true, Note: func(string) {}}
	if _, err = boot.Up(ctx, config.Dir, request); err != nil {
		return report, err
	}
	r.names = config.Dir.ContactNames()
	report = Report{Seed: config.Seed, Faults: []Fault{}}
	if err = os.Mkdir(r.scratch, 0o700); err == nil {
		r.began = time.Now()
		report.Faults = append(report.Faults, r.breakThings(ctx)...)
		r.note(r.gather(ctx))
	}
	r.note(r.stop(context.WithoutCancel(ctx)))
	report.Seconds, report.Operations, report.Jobs = time.Since(r.began).Seconds(), len(r.evidence.History)+len(r.evidence.Acknowledged), len(r.evidence.Jobs)
	report.Findings = append(append([]string{}, r.findings...), r.evidence.Audit()...)
	return report, cmp.Or(err, ctx.Err())
}

func (r *run) breakThings(ctx context.Context) (faults []Fault) {
	steps, abandon := context.WithCancel(ctx)
	defer abandon()
	working, stop := context.WithCancel(ctx)
	striking, enough := context.WithCancel(ctx)
	defer enough()
	if r.Count == 0 {
		defer time.AfterFunc(r.Duration, enough).Stop()
	}
	var workers, command sync.WaitGroup
	for i, name := range r.names[:min(len(r.names), 5)] {
		workers.Go(func() { r.repeat(steps, working, name, func(c *client.Client) { r.register(steps, c, i) }) })
	}
	workers.Go(func() { r.repeat(steps, working, "", func(c *client.Client) { _ = r.writeOnce(steps, c) }) })
	workers.Go(func() { r.repeat(steps, working, "", func(c *client.Client) { r.watch(working, c) }) })
	if r.Command != nil {
		command.Go(func() {
			defer enough()
			r.note(r.runCommand(ctx))
		})
	} else {
		for _, submit := range r.submissions() {
			workers.Go(func() { r.repeat(steps, working, "", func(c *client.Client) { r.job(steps, c, submit) }) })
		}
	}
	for k, fault := range r.schedule() {
		if r.Count > 0 && len(faults) == r.Count || !notify.Pause(striking, betweenFaults, nil) {
			break
		}
		err := r.strike(ctx, k, &fault)
		if faults = append(faults, fault); err != nil {
			r.note(fmt.Errorf("after %s of %s: %w", fault.What(), fault.Node, err))
			break
		}
		r.Struck(fault)
	}
	command.Wait()
	stop()
	defer time.AfterFunc(patience, abandon).Stop() // a job that never ends is for the audit to find
	workers.Wait()
	return faults
}

func (r *run) runCommand(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, r.Command[0], r.Command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "MUSTER_DIR="+string(r.Dir)), os.Stderr, os.Stderr
	// A script's children must end with it when the run is interrupted.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, commandGrace
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the command failed: %w", err)
	}
	return nil
}

// gather reads what the cluster holds, once it has gone quiet.
func (r *run) gather(ctx context.Context) error {
	c, err := client.Dial(ctx, client.Config{Dir: string(r.Dir)})
	if err != nil {
		return r.unread(err)
	}
	defer c.Close()
	quiet := until(ctx, "the jobs to end", func() bool {
		status, err := c.Status(ctx)
		return r.Command != nil || err == nil && status.Pending+status.Running == 0
	})
	e := &r.evidence
	e.Keys = map[string]uint64{}
	for entry, err := range c.List(ctx, "once/") {
		if e.Keys[entry.Key] = entry.Revision; err != nil {
			return r.unread(err)
		}
	}
	for job, err := range c.Jobs(ctx) {
		if err != nil {
			return r.unread(err)
		}
		if r.Command == nil { // what a user's jobs should come to is for the command to say
			e.Jobs = append(e.Jobs, r.examine(ctx, c, job))
		}
	}
	ledger, _ := os.ReadFile(r.scratch + "/ledger") // none if no task ran
	e.Ledger = string(ledger)
	return errors.Join(quiet, r.gatherDigests(ctx))
}

// unread keeps what could not be read from being reported as lost too.
func (r *run) unread(err error) error {
	r.evidence.Acknowledged, r.evidence.Watches, r.evidence.Heard = nil, nil, nil
	return fmt.Errorf("the cluster could not be read at the end: %w", err)
}

func (r *run) examine(ctx context.Context, c *client.Client, job client.Job) JobEvidence {
	evidence := JobEvidence{Job: job}
	if job.Kind != "farm" {
		return evidence
	}
	for task, err := range c.Processes(ctx, job.ID) {
		r.note(err)
		evidence.Tasks = append(evidence.Tasks, task)
	}
	var output strings.Builder
	_, err := c.Logs(ctx, job.ID, client.Streams{Stdout: &output, KeepOrder: true, Earlier: true})
	r.note(err)
	evidence.Output = output.String()
	return evidence
}

func (r *run) gatherDigests(ctx context.Context) error {
	return until(ctx, "every node to be at one entry", func() bool {
		digests := map[string]api.StateDigest{}
		for _, name := range r.names {
			digest, err := ask(ctx, r.Dir, name, api.Digest, true)
			if digests[name] = digest; err != nil || digest.Index != digests[r.names[0]].Index {
				return false
			}
		}
		r.evidence.Digests = digests
		return true
	})
}

// stop takes the cluster down, and counts what that left of its jobs.
func (r *run) stop(ctx context.Context) error {
	_, err := boot.Down(ctx, r.Dir)
	secret, secretErr := r.Dir.Secret()
	for i := 0; secretErr == nil && i < len(r.names); i++ {
		r.evidence.Strays += child.Sweep(node.Owner(secret, r.names[i]))
	}
	return errors.Join(err, secretErr)
}
