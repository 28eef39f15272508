package keeper

import (
	"fmt"
	"strconv"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/proc"
)

// hearLosses is called with the part's lock, and with all the ranks lost so far.
func (p *part) hearLosses(lost []proc.Rank) {
	if len(lost) <= len(p.lost) || p.launch.Spec == nil {
		return
	}
	if len(p.lost) == 0 {
		close(p.firstLoss)
	}
	news := lost[len(p.lost):]
	p.lost = lost
	go p.tellLosses(news)
}

func (p *part) losses() []proc.Rank {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lost
}

// failIfDeaf fails the job if it has lost a rank, and this one would wait for it or read what it never put.
func (r *rank) failIfDeaf() bool {
	p := r.part
	lost := p.losses()
	if len(lost) == 0 || !r.inMPI.Load() || r.usesPMIx.Load() || r.exited.Load() {
		return false
	}
	reason := fmt.Sprintf("PMI has no way to tell rank %d that rank %d is lost", r.number, lost[0])
	p.report(fsm.News{Failure: &fsm.Failure{Status: fsm.StatusFailed, Reason: reason, FromLoss: true}})
	return true
}

func (p *part) tellLosses(lost []proc.Rank) {
	for _, r := range p.local {
		if r.failIfDeaf() {
			return
		}
	}
	select {
	case <-p.admitted:
	case <-p.stopping.Done():
		return
	}
	for i := 0; i < len(lost) && p.server != nil; i++ {
		if _, err := pmix.Lose.Call(p.stopping, p.server.conn, fsm.RankID{Run: p.id, Rank: lost[i]}); err != nil && p.stopping.Err() == nil {
			p.fail(fsm.StatusMuster, "node %s cannot tell its ranks of a loss: %v", p.config.Name, err)
		}
	}
}

// role returns the place that the part's one process fills in another job, or nil.
func (p *part) role() *fsm.Role {
	if spawner := p.launch.Spec.Spawner; spawner != nil {
		return spawner.Role
	}
	return nil
}

// standInEnv makes a process see itself as the lost rank of its spawner's job.
func (p *part) standInEnv(scratch string) []string {
	lost, role := p.launch.Spec.Spawner.By, p.role()
	own := append(p.config.jobVariables(lost.Run.Job, role.Size, scratch),
		"MUSTER_RANK="+strconv.Itoa(int(lost.Rank)), "MUSTER_LOCAL_RANK=0",
		"MUSTER_ATTEMPT="+strconv.Itoa(lost.Run.Attempt+role.Respawns), "MUSTER_RESPAWNS="+strconv.Itoa(role.Respawns))
	return overlay(jobEnv(p.launch.Spec.Env, p.config.Env, own...), pmix.NoReturn...)
}
