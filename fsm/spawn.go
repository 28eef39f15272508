package fsm

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

// What a rank spawns is a job of its own, tied to the spawner's: that lasts
// until it has ended, and either fails or is stopped with the other. But one that
// cannot start is only an error of the spawner's call, which MPI lets it handle.

// RankID names a rank of one attempt at a job.
type RankID struct {
	Run  RunID     `codec:"run"`
	Rank proc.Rank `codec:"rank"`
}

// Compare orders by job, attempt and rank.
func (id RankID) Compare(other RankID) int {
	return cmp.Or(cmp.Compare(id.Run.Job, other.Run.Job), cmp.Compare(id.Run.Attempt, other.Run.Attempt), cmp.Compare(id.Rank, other.Rank))
}

// Spawner is the rank that started a job, and what it passed on.
type Spawner struct {
	By      RankID `codec:"by"`
	Cards   []Card `codec:"cards"`   // there for the new ranks to get from the start
	Library string `codec:"library"` // the libpmix that serves the spawner
	// Role is set if the job was not asked for, but stands in for the lost rank By.
	Role *Role `codec:"role,omitempty"`
}

// Spawn queues a job for a running rank.
type Spawn struct {
	Spawner Spawner `codec:"spawner"`
	Apps    []App   `codec:"apps"`
	// Hosts, unless empty, has for each program the nodes that its ranks take in turn, if it names any.
	Hosts [][]string `codec:"hosts,omitempty"`
}

// LiveRun returns the job of an attempt that is running and is not being stopped.
func (s *State) LiveRun(run RunID) (*Job, error) {
	job, err := s.Job(run.Job)
	if err == nil && (job.State != Running || job.Farm != nil || job.Attempt() != run.Attempt || job.Outcome.Cause != NoCause) {
		return nil, fault.NotFound.Errorf("job %d is not running", run.Job)
	}
	return job, err
}

func (op *Spawn) apply(s *State) Result {
	parent, err := s.LiveRun(op.Spawner.By.Run)
	if err != nil {
		return refuseWith(err)
	}
	if slices.ContainsFunc(op.Apps, func(a App) bool { return a.Ranks < 1 }) {
		return refuse(fault.Invalid, "a spawn needs a positive number of ranks")
	}
	for i, app := range op.Apps {
		if app.Dir != "" && !path.IsAbs(app.Dir) {
			op.Apps[i].Dir = path.Join(parent.Spec.Dir, app.Dir)
		}
	}
	spec := parent.spawnSpec(op.Apps, &op.Spawner)
	if slices.ContainsFunc(op.Hosts, func(names []string) bool { return len(names) > 0 }) {
		if spec.Hosts, err = op.sequence(s, &spec); err != nil {
			return refuseWith(err)
		}
		spec.Policy.By = place.BySeq
	}
	return s.submitSpawned(parent, spec)
}

// sequence returns a host for each rank. A program that names none goes round all that the job may use.
func (op *Spawn) sequence(s *State, spec *Spec) (hosts []Host, _ error) {
	nodes, eligible := slices.Collect(s.Nodes()), s.Eligible(spec)
	for i, app := range op.Apps {
		var round []Host
		for j := 0; i < len(op.Hosts) && j < len(op.Hosts[i]); j++ {
			node, err := Resolve(op.Hosts[i][j], nodes, func(n *Node) (string, []string) { return n.Name, n.Aliases })
			if err != nil {
				return nil, err
			}
			round = append(round, Host{Node: node.Vpid})
		}
		if round == nil {
			for _, node := range eligible {
				round = append(round, Host{Node: node.Vpid})
			}
		}
		if round == nil || app.Ranks > place.MaxRanks-len(hosts) {
			return nil, fault.Invalid.Errorf("there is no room to spawn %d ranks", app.Ranks)
		}
		for rank := range app.Ranks {
			hosts = append(hosts, round[rank%len(round)])
		}
	}
	return hosts, nil
}

func (j *Job) spawnSpec(apps []App, spawner *Spawner) Spec {
	// It cannot wait for slots, since its spawner holds some and waits for it.
	spec := Spec{Apps: apps, Dir: j.Spec.Dir, Env: j.Spec.Env, Grace: j.Spec.Grace, Binding: j.Spec.Binding, ReportBindings: j.Spec.ReportBindings,
		Policy: place.Policy{Oversubscribe: true, Cores: j.Spec.Policy.Cores, Threads: j.Spec.Policy.Threads}, Spawner: spawner}
	for _, host := range j.Spec.Hosts {
		if !slices.ContainsFunc(spec.Hosts, func(h Host) bool { return h.Node == host.Node }) {
			spec.Hosts = append(spec.Hosts, host)
		}
	}
	return spec
}

func (s *State) submitSpawned(parent *Job, spec Spec) Result {
	result := (&Submit{spec}).apply(s)
	if result.Refusal == nil {
		parent = s.edit(parent.ID)
		parent.Spawned = append(parent.Spawned, result.Job)
		parent.Run.Unfinished++
	}
	return result
}

// stopSpawned passes on a job's stop. The last of its spawned jobs to end settles it.
func (s *State) stopSpawned(job *Job) {
	if job.Outcome.Cause == NoCause {
		return
	}
	outcome := Outcome{Cancellation, StatusTerminated, fmt.Sprintf("job %d, which spawned it, was stopped", job.ID)}
	for _, id := range job.Spawned {
		if child, err := s.Job(id); err == nil && !child.State.Ended() && child.Outcome.Cause == NoCause {
			s.stop(s.edit(id), outcome)
		}
	}
}

func (s *State) spawnedEnded(child *Job) {
	parent := s.edit(child.Spec.Spawner.By.Run.Job)
	parent.Run.Unfinished--
	if child.Spec.Spawner.Role != nil {
		s.standInEnded(parent, child)
		return
	}
	if child.Run.Unstarted || child.Run.Since == 0 && child.Outcome.Cause == Verdict {
		s.settle(parent)
		return
	}
	outcome := child.Outcome
	if outcome.Cause != NoCause && outcome.Cause != NodeLoss {
		outcome.Cause = RankFailure
	}
	outcome.Reason = fmt.Sprintf("spawned job %d: %s", child.ID, cmp.Or(outcome.Reason, child.State.String()))
	s.stop(parent, outcome)
}
