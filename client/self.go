package client

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/internal/topology"
	"github.com/muster-hpc/muster/proc"
)

// Rank is the calling process: its place in its job, and its side of the job's
// exchange. It is safe for concurrent use.
type Rank struct {
	Name                proc.Name
	Node                string
	PID                 int
	LocalRank, NodeRank int
	Size                int
	App                 int // the number of its own among Programs
	// Restarts counts the times that the job has restarted or the rank has been respawned.
	Restarts int
	Details

	entry  Process // as Lookup gives it
	client *Client // nil in a singleton
	run    fsm.RunID
	own    sync.Map // what it has put for itself, by key
}

type (
	// Details holds a rank's Seat, whether it is Bound, its NUMARank and PackageRank, its temporary
	// directories TopScratch, JobScratch and Scratch, its LocalPeers, and its job's Universe and Programs.
	Details = api.Details
	// Program is one of a job's programs: its Argv, Dir, Size and first rank, the Leader.
	Program = api.Program
)

// Self describes the calling process. Outside a parallel job, as in a plain
// task of a farm, that is a singleton: rank 0 of a job 0 of size 1.
func Self(ctx context.Context) (*Rank, error) {
	cpus, err := topology.Affinity(0)
	if err != nil {
		return nil, err
	}
	r := &Rank{PID: os.Getpid()}
	if os.Getenv("MUSTER_JOB") == "" || os.Getenv("MUSTER_TASK") != "" && os.Getenv("MUSTER_RUN") == "" {
		err = r.standAlone()
	} else {
		err = r.join(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.Seat.CPUs = cmp.Or(r.Seat.CPUs, proc.ListOf(cpus))
	return r, nil
}

// Close ends the connection, or removes a singleton's temporary directories.
func (r *Rank) Close() error {
	if r.client != nil {
		return r.client.Close()
	}
	return disk.RemoveTree(r.JobScratch)
}

func (r *Rank) standAlone() (err error) {
	dir, _ := os.Getwd() // one that has been removed has no name
	r.Size, r.Universe, r.LocalPeers, r.Programs = 1, 1, []proc.Rank{0}, []Program{{Argv: os.Args, Dir: dir, Size: 1}}
	if r.Node, err = os.Hostname(); err != nil {
		return err
	}
	if r.JobScratch, err = os.MkdirTemp("", "muster-self-"); err != nil {
		return err
	}
	r.entry.Node = r.Node
	r.TopScratch, r.Scratch = filepath.Dir(r.JobScratch), proc.Scratch(r.JobScratch, 0)
	return os.Mkdir(r.Scratch, 0o700)
}

// ownRank reads the variables that a rank is started with.
func ownRank() (id fsm.RankID, node string, respawns int, _ error) {
	name, nameErr := proc.ParseName(cmp.Or(os.Getenv("MUSTER_RUN"), os.Getenv("MUSTER_JOB")) + "." + os.Getenv("MUSTER_RANK"))
	attempt, attemptErr := strconv.Atoi(os.Getenv("MUSTER_ATTEMPT"))
	if node = os.Getenv("MUSTER_NODE"); nameErr != nil || attemptErr != nil || node == "" {
		return id, "", 0, fault.Invalid.Errorf("this works only inside a rank, where MUSTER_JOB, MUSTER_RANK, MUSTER_NODE and MUSTER_ATTEMPT are set")
	}
	respawns, _ = strconv.Atoi(os.Getenv("MUSTER_RESPAWNS"))
	id = fsm.RankID{Run: fsm.RunID{Job: name.Job, Attempt: attempt - respawns}, Rank: name.Rank}
	if name.Job >= fsm.FirstTaskRun { // the attempt is the task's; its job has only one
		id.Run.Attempt = 0
	}
	return id, node, respawns, nil
}

func (r *Rank) join(ctx context.Context) error {
	id, node, _, err := ownRank()
	if err != nil {
		return err
	}
	if r.client, err = Dial(ctx, Config{}); err != nil {
		return err
	}
	r.Name, r.Node, r.run = proc.Name{Job: id.Run.Job, Rank: id.Rank}, node, id.Run
	var launch *keeper.Launching
	for launch == nil && err == nil {
		launch, err = connect.Call(ctx, r.client.session, api.AwaitRun, id.Run)
	}
	if err != nil {
		return err
	}
	if launch.Spec.Binding != place.Unbound || launch.Spec.SlotOf(id.Rank) != "" {
		r.entry, err = r.awaitStart(ctx, id.Rank)
	} else { // its seat needs no news
		r.entry, err = r.client.Lookup(ctx, r.Name)
	}
	if err != nil {
		return err
	}
	if r.entry.Details == nil || r.entry.Node != node {
		return fault.NotFound.Errorf("rank %v is no longer on %s", r.Name, node)
	}
	r.LocalRank, r.NodeRank, r.App, r.Size, r.Details = r.entry.LocalRank, r.entry.NodeRank, r.entry.App, r.entry.Size, *r.entry.Details
	r.Restarts, _ = strconv.Atoi(os.Getenv("MUSTER_ATTEMPT"))
	return nil
}
