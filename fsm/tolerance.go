package fsm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/proc"
)

// Tolerance is what a parallel job does when a rank fails or is lost with its node.
type Tolerance uint8

// The tolerances. Their numbers are stored.
const (
	Abort    Tolerance = iota // stop the other ranks
	Continue                  // tell them, and excuse the rank from fences
	Respawn                   // as Continue, and start the rank again
)

// DefaultRespawns is how often a rank is started again in a job that sets no Restarts.
const DefaultRespawns = 3

// StandIn is the job of one process that has taken a lost rank's place.
type StandIn struct {
	Rank     proc.Rank  `codec:"rank"`
	Job      proc.JobID `codec:"job"`
	Respawns int        `codec:"respawns"` // how many the rank has had, with this one
	State    JobState   `codec:"state"`    // Running until the job has ended
}

// Role is the place that a stand-in fills.
type Role struct {
	Size     int `codec:"size"`
	Respawns int `codec:"respawns"`
}

func (r *Run) standIn(rank proc.Rank) *StandIn {
	if i := slices.IndexFunc(r.StandIns, func(in StandIn) bool { return in.Rank == rank }); i >= 0 {
		return &r.StandIns[i]
	}
	return nil
}

func (j *Job) tolerates() bool { return j.Spec.OnRankFailure != Abort && j.Outcome.Cause == NoCause }

// loseRank deals with the failure of a rank, or of its stand-in, on a node.
func (s *State) loseRank(job *Job, rank proc.Rank, node proc.Vpid, failure Outcome) {
	if !job.tolerates() {
		s.stop(job, failure)
		return
	}
	job.Run.Lost = append(job.Run.Lost, rank)
	failure.Cause = RankFailure // so that the whole job does not start again
	if job.Spec.OnRankFailure == Continue {
		job.Run.FirstLoss = cmp.Or(job.Run.FirstLoss, &failure)
	} else if !s.respawn(job, rank, node) {
		failure.Reason += ", and is not started again"
		s.stop(job, failure)
	}
}

// loseRanks deals with a part that has just been closed as lost.
func (s *State) loseRanks(job *Job, node proc.Vpid, failure Outcome) {
	if !job.tolerates() {
		s.stop(job, failure)
		return
	}
	// The job must not end, from a stop in the loop, before the loop does.
	job.Run.Unfinished++
	exits := job.Run.Part(node).Exits
	for local, rank := range job.Run.Map.Ranks(node) {
		if (local >= len(exits) || exits[local] == 0) && job.tolerates() {
			s.loseRank(job, rank, node, failure)
		}
	}
	job.Run.Unfinished--
	s.completeFence(job)
	s.settle(job)
}

func (s *State) respawn(job *Job, rank proc.Rank, failedOn proc.Vpid) bool {
	next := StandIn{Rank: rank, Respawns: 1, State: Running}
	if last := job.Run.standIn(rank); last != nil {
		next.Respawns = last.Respawns + 1
	}
	if next.Respawns > cmp.Or(job.Spec.Restarts, DefaultRespawns) {
		return false
	}
	app := job.Spec.Apps[job.Spec.AppOf(rank)]
	app.Ranks = 1
	spec := job.spawnSpec([]App{app}, &Spawner{By: RankID{RunID{job.ID, job.Attempt()}, rank}, Role: &Role{job.Size(), next.Respawns}})
	var elsewhere []Host
	for _, node := range s.Eligible(&spec) {
		if node.Vpid != failedOn {
			elsewhere = append(elsewhere, Host{Node: node.Vpid})
		}
	}
	if elsewhere != nil {
		spec.Hosts = elsewhere
	}
	result := s.submitSpawned(job, spec)
	if result.Refusal != nil {
		return false
	}
	next.Job = result.Job
	job.Run.StandIns = append(slices.DeleteFunc(job.Run.StandIns, func(in StandIn) bool { return in.Rank == rank }), next)
	return true
}

func (s *State) standInEnded(job, standIn *Job) {
	rank, failure := standIn.Spec.Spawner.By.Rank, standIn.Outcome
	job.Run.standIn(rank).State = standIn.State
	failure.Reason = fmt.Sprintf("job %d, which stood in for rank %d: %s", standIn.ID, rank, cmp.Or(failure.Reason, standIn.State.String()))
	if failed := failure.Cause == RankFailure || failure.Cause == NodeLoss; failed && job.tolerates() {
		// The job must not end before it has had the chance to respawn.
		job.Run.Unfinished++
		s.loseRank(job, rank, standIn.Run.Parts[0].Node, failure)
		job.Run.Unfinished--
		failure = Outcome{}
	}
	failure.Cause = min(failure.Cause, RankFailure)
	s.stop(job, failure)
}

// respawned is a rank's entry in the process map once it has a stand-in.
func (s *State) respawned(original Process, in *StandIn) Process {
	p := Process{State: in.State}
	if job, err := s.Job(in.Job); err == nil { // or it has been pruned
		p = s.rank(job, 0)
	}
	if in.State.Ended() { // as it is counted
		p.State = in.State
	}
	p.App, p.Attempt, p.Attempts = original.App, original.Attempt+in.Respawns, original.Attempt+in.Respawns+1
	return p
}

func (s *State) signalStandIns(job *Job, signal Signal) {
	for _, in := range job.Run.StandIns {
		if signal.To.Rank == in.Rank || signal.To.Rank == proc.RankWildcard {
			(&Signal{To: proc.Name{Job: in.Job}, Number: signal.Number}).apply(s)
		}
	}
}
