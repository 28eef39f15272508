package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

func terminalStreams() client.Streams {
	return client.Streams{
		Stdout: new(jobStdout), Stderr: os.Stderr, Prompt: term.IsTerminal(int(os.Stdout.Fd())),
		Note: func(text string) { note("%s", text) },
	}
}

// catchInterrupts takes over the signals that would end this process and leave
// its job running. A broken pipe then shows as a failed write.
func catchInterrupts() <-chan os.Signal {
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(interrupts, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return interrupts
}

func interruptedBy(sig os.Signal) error { return exitError{status: 128 + int(sig.(syscall.Signal))} }

const stateIsKept = "the cluster's state is kept, and the same command resumes a farm that has a --name"

// errSuspended ends a command that got SIGTERM, as at the end of a batch job, on a cluster of its own.
var errSuspended = exitError{fsm.StatusTerminated, "terminated; " + stateIsKept}

// attach follows a job to its end and exits as the job did. The first interrupt
// cancels the job; a second stops waiting for that.
func attach(ctx context.Context, s session, id proc.JobID, streams client.Streams, interrupts <-chan os.Signal) error {
	c := s.Client
	ended := make(chan error, 1)
	go func() {
		removeBar := showProgress(&streams)
		job, err := c.Attach(ctx, id, streams)
		removeBar()
		if err = concluded(ctx, c, id, job, err); job.Kind == "farm" && job.Failed > 0 {
			s.noteHowToAsk()
		}
		ended <- err
	}()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	outOfTime := s.watchWalltime(watching, id)
	relayed := make(chan os.Signal, 4)
	signal.Notify(relayed, syscall.SIGUSR1, syscall.SIGUSR2)
	for cancelled := false; ; {
		select {
		case err := <-ended:
			return err
		case <-outOfTime:
			return s.giveUp(ctx, id)
		case sig := <-relayed:
			if err := c.Signal(ctx, proc.Name{Job: id, Rank: proc.RankWildcard}, sig.(syscall.Signal)); err != nil {
				note("%v", err)
			}
		case sig := <-interrupts:
			if s.suspends && sig == syscall.SIGTERM && !cancelled {
				return errSuspended
			}
			if cancelled {
				return interruptedBy(sig)
			}
			if err := c.Interrupt(ctx, id, sig.(syscall.Signal)); err != nil {
				return fmt.Errorf("job %d could not be cancelled: %w", id, err)
			}
			cancelled = true
		}
	}
}

// concluded turns the end of an attachment into the command's outcome.
func concluded(ctx context.Context, c *client.Client, id proc.JobID, job client.Job, err error) error {
	switch {
	case job.Kind == "farm":
		return cmp.Or(err, summarize(ctx, c, job))
	case err == nil, errors.Is(err, client.ErrOutputLost) && *job.ExitCode != 0:
		return exitOf(job)
	case errors.Is(err, syscall.EPIPE): // as in `muster run ... | head`
		if c.Interrupt(ctx, id, syscall.SIGPIPE) == nil {
			_, _ = c.Wait(ctx, id)
		}
		return interruptedBy(syscall.SIGPIPE)
	case errors.Is(err, client.ErrOutputLost), errors.Is(err, client.ErrNotFound):
		return err
	}
	return fmt.Errorf("%w; job %d has not been cancelled", err, id)
}

// summarize closes a farm with its tally, and with what failed and how to see why.
func summarize(ctx context.Context, c *client.Client, job client.Job) error {
	lines, err := c.Why(ctx, proc.Name{Job: job.ID, Rank: proc.RankWildcard})
	if err != nil {
		return exitOf(job)
	}
	for _, line := range lines {
		note("%s", line)
	}
	if *job.ExitCode != 0 {
		return exitError{status: *job.ExitCode}
	}
	return nil
}

func exitOf(job client.Job) error {
	if job.State == fsm.Done.String() {
		return nil
	}
	return exitError{*job.ExitCode, strings.TrimSuffix(fmt.Sprintf("job %d %s: %s", job.ID, job.State, job.Reason), ": ")}
}

func attachCommand() *cobra.Command {
	var output outputFlags
	cmd := &cobra.Command{Use: "attach JOB", Short: "Follow a job's output from its start; an interrupt cancels the job", Example: "  muster attach 3"}
	output.register(cmd)
	return jobCommand(cmd, func(ctx context.Context, in invocation, id proc.JobID) error {
		streams := output.streams()
		streams.Earlier = true
		return attach(ctx, session{Client: in.Client, dirFlag: in.dir}, id, streams, catchInterrupts())
	})
}

func waitCommand() *cobra.Command {
	return jobCommand(&cobra.Command{
		Use: "wait JOB", Short: "Wait for a job to end, and exit as it did", Example: `  muster wait "$(muster run --detach ./sim)"`,
	}, func(ctx context.Context, in invocation, id proc.JobID) error {
		job, err := in.Wait(ctx, id)
		if err == nil && in.json {
			err = printJSON(job)
		}
		if err != nil {
			return err
		}
		if job.Kind == "farm" && *job.ExitCode != 0 {
			return summarize(ctx, in.Client, job)
		}
		return exitOf(job)
	})
}

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logs JOB[.RANK]", Short: "Print a job's output", Example: "  muster logs 3.0 --follow", Args: arguments(1, 1)}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job ends")
	output := outputFlags{keepOrder: true}
	output.registerTag(cmd)
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		name, err := parseTarget(in.args[0])
		if err != nil {
			return err
		}
		streams := output.streams()
		if streams.Earlier = true; name.Rank != proc.RankWildcard {
			streams.Rank = &name.Rank
		}
		if *follow {
			_, err = in.Attach(ctx, name.Job, streams)
		} else {
			_, err = in.Logs(ctx, name.Job, streams)
		}
		return err
	})
}
