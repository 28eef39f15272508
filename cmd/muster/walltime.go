package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

// walltimeCheck is longer than the count of running tasks may lag.
const walltimeCheck = time.Second

var errOutOfTime = errors.New("out of walltime")

// watchWalltime returns a channel that closes once the job on a command's own
// cluster could only wait for the allocation's end.
func (s session) watchWalltime(ctx context.Context, id proc.JobID) <-chan struct{} {
	if s.timeLimit == 0 {
		return nil
	}
	verdict := make(chan struct{})
	go func() {
		for inARow := 0; inARow < 2; {
			if !notify.Pause(ctx, walltimeCheck, nil) {
				return
			}
			if inARow++; !s.stalled(ctx, id) {
				inARow = 0
			}
		}
		close(verdict)
	}()
	return verdict
}

// stalled reports whether the job is unfinished, no node has the time limit left, and nothing is running.
func (s session) stalled(ctx context.Context, id proc.JobID) bool {
	nodes, err := s.Nodes(ctx)
	if err != nil || slices.ContainsFunc(nodes, func(n client.Node) bool {
		gone := n.State == fsm.Lost.String() || n.State == fsm.Left.String()
		return n.Stale || !gone && (n.Deadline == 0 || time.Until(n.Deadline.Time()) >= s.timeLimit)
	}) {
		return false
	}
	for job, err := range s.Jobs(ctx) {
		if err != nil || job.Running > 0 || job.ID == id && job.ExitCode != nil {
			return false
		}
	}
	return true
}

// giveUp cancels a parallel job, which would otherwise run beside the one that the command submits next time.
func (s session) giveUp(ctx context.Context, id proc.JobID) error {
	job, err := s.Job(ctx, id)
	detail := ""
	if job.Kind == "farm" {
		detail = fmt.Sprintf(" (%d of %d tasks done)", job.Done, job.Total)
	} else if err == nil {
		err = s.Cancel(ctx, id)
	}
	if s.suspends {
		detail += "; " + stateIsKept
	}
	return errors.Join(fmt.Errorf("%w: no node has the %v left that --timeout asks for%s", errOutOfTime, s.timeLimit, detail), err)
}
