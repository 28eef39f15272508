package client

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/muster-hpc/muster/internal/api"
)

// copyFamily copies a parallel job's output, and that of the jobs that its ranks spawn.
func (f *follower) copyFamily(ctx context.Context) (Job, error) {
	lost := make(chan error, 1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var copying sync.WaitGroup
	if f.streams.Rank == nil {
		copying.Go(func() { f.copySpawned(ctx, &copying, lost) })
	}
	job, err := f.copyAttempts(ctx)
	if err != nil && !errors.Is(err, ErrOutputLost) {
		cancel()
	}
	copying.Wait()
	close(lost)
	return job, cmp.Or(err, <-lost)
}

func (f *follower) copySpawned(ctx context.Context, copying *sync.WaitGroup, lost chan<- error) {
	streams := Streams{Stdout: f.streams.Stdout, Stderr: f.streams.Stderr, Prompt: f.streams.Prompt, Label: f.streams.Label, turn: f.streams.turn, spawned: true}
	for seen := 0; ; {
		p, err := f.await(ctx, func(p *api.Progress) bool { return len(p.Spawned) > seen || p.Job.ExitCode != nil })
		if err != nil {
			return
		}
		for _, id := range p.Spawned[seen:] {
			copying.Go(func() {
				if _, err := f.client.copyOutput(ctx, id, streams, f.follow); err != nil && !errors.Is(err, ErrNotFound) { // or pruned
					select {
					case lost <- err:
					default:
					}
				}
			})
		}
		if seen = len(p.Spawned); p.Job.ExitCode != nil || !f.follow {
			return
		}
	}
}
