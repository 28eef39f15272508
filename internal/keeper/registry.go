package keeper

import (
	"context"
	"maps"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/pmix"
)

// acquaintance is a job that a server knows of, for as long as a part that deals with it runs.
type acquaintance struct {
	launch  Launching
	holders map[*part]bool
}

// join makes the server answer for a part.
func (s *server) join(p *part) error {
	s.mu.Lock()
	s.parts[p.id] = p
	s.mu.Unlock()
	return s.introduce(p, p.launch)
}

// leave undoes join, and has the server forget the jobs that only this part dealt with.
func (s *server) leave(p *part) {
	s.mu.Lock()
	delete(s.parts, p.id)
	maps.DeleteFunc(s.meetings, func(_ string, m *series) bool { return m.host == p })
	s.mu.Unlock()
	s.registry.Lock()
	defer s.registry.Unlock()
	for run, known := range s.known {
		if delete(known.holders, p); len(known.holders) == 0 {
			delete(s.known, run)
			ctx, cancel := context.WithTimeout(context.Background(), Hold) // the server may be paused
			_, _ = pmix.Deregister.Call(ctx, s.conn, run)
			cancel()
		}
	}
}

// introduce registers a job on behalf of a part.
func (s *server) introduce(holder *part, launch Launching) error {
	s.registry.Lock()
	defer s.registry.Unlock()
	if s.part(holder.id) != holder {
		return nil
	}
	if s.known[launch.Run] == nil {
		job := pmix.Job{
			Run: launch.Run, Map: launch.Map, Nodes: launch.Nodes, Apps: launch.Spec.Apps, Dir: launch.Spec.Dir,
			Universe: launch.Universe, TopScratch: s.config.Scratch, Scratch: s.config.scratchOf(launch.Run),
		}
		if spawner := launch.Spec.Spawner; spawner != nil {
			job.Spawner = &spawner.By
		}
		if _, err := pmix.Register.Call(holder.stopping, s.conn, job); err != nil {
			return err
		}
		s.known[launch.Run] = &acquaintance{launch, map[*part]bool{}}
	}
	s.known[launch.Run].holders[holder] = true
	return nil
}

// acquaint is introduce for a job that the cluster may have to describe first.
func (s *server) acquaint(ctx context.Context, run fsm.RunID, holders ...*part) (launch Launching, err error) {
	s.registry.Lock()
	known := s.known[run]
	s.registry.Unlock()
	if known != nil {
		launch = known.launch
	} else if launch, err = s.config.Commons.Describe(ctx, run); err != nil {
		return launch, err
	}
	for _, holder := range holders {
		if err := s.introduce(holder, launch); err != nil && holder.stopping.Err() == nil {
			return launch, err
		}
	}
	return launch, nil
}
