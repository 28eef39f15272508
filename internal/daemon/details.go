package daemon

import (
	"cmp"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/proc"
)

// detail describes the surroundings of a rank that has been placed, and is nil for any other process.
func detail(job *fsm.Job, rank proc.Rank, p fsm.Process) *api.Details {
	if job.Farm != nil || p.Node == nil {
		return nil
	}
	d := &api.Details{Universe: job.Run.Universe, LocalPeers: []proc.Rank{rank}, TopScratch: p.Node.Scratch, JobScratch: p.Run.Scratch(p.Node.Scratch)}
	if d.Scratch = proc.Scratch(d.JobScratch, rank); p.Run.Job == job.ID { // not respawned
		d.LocalPeers = job.Run.Map.Ranks(p.Node.Vpid)
	}
	d.Seat, d.NUMARank, d.PackageRank = p.Seats.Of(p.LocalRank), p.Seats.NUMARank(p.LocalRank), p.Seats.PackageRank(p.LocalRank)
	d.Bound = d.Seat.Bound()
	for i, app := range job.Spec.Apps {
		d.Programs = append(d.Programs, api.Program{
			Argv: app.Argv, Dir: cmp.Or(app.Dir, job.Spec.Dir), Size: cmp.Or(app.Ranks, job.Size()), Leader: job.Spec.Leader(i),
		})
	}
	return d
}
