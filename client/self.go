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
	Name proc.Name
	Node string
	PID  int
	// The temporary directories of the node, the job and the process, each inside the last.
	TopScratch, JobScratch, Scratch string
	// LocalPeers lists the job's ranks that began on this node, with this one at LocalRank.
	LocalPeers          []proc.Rank
	LocalRank, NodeRank int
	CPUs                []int
	Bound               bool // by the job's --bind-to
	Size, Universe      int
	// Programs lists the job's programs, of which this process runs number App.
	Programs []Program
	App      int
	// Restarts counts the times that the job has restarted or the rank has been respawned.
	Restarts int

	client *Client // nil in a singleton
	run    fsm.RunID
	own    sync.Map // what it has put for itself, by key
}

// Program is one of a job's programs.
type Program struct {
	Argv   []string
	Dir    string // in which it starts
	Size   int
	Leader proc.Rank // its first rank
}

// Self describes the calling process. Outside a parallel job, as in a plain
// task of a farm, that is a singleton: rank 0 of a job 0 of size 1.
func Self(ctx context.Context) (*Rank, error) {
	cpus, err := topology.Affinity(0)
	if err != nil {
		return nil, err
	}
	r := &Rank{PID: os.Getpid(), CPUs: cpus}
	if os.Getenv("MUSTER_JOB") == "" || os.Getenv("MUSTER_TASK") != "" && os.Getenv("MUSTER_RUN") == "" {
		err = r.standAlone()
	} else {
		err = r.join(ctx)
	}
	if err == nil {
		r.TopScratch, r.Scratch = filepath.Dir(r.JobScratch), proc.Scratch(r.JobScratch, r.Name.Rank)
		err = os.MkdirAll(r.Scratch, 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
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
	if r.Node, err = os.Hostname(); err == nil {
		r.JobScratch, err = os.MkdirTemp("", "muster-self-")
	}
	return err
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
	id, node, respawns, err := ownRank()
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
	entry, err := r.client.Lookup(ctx, r.Name)
	if err != nil {
		return err
	}
	r.LocalRank, r.NodeRank, r.App, r.LocalPeers = entry.LocalRank, entry.NodeRank, entry.App, []proc.Rank{id.Rank}
	if respawns == 0 && entry.Daemon != nil {
		r.LocalPeers = launch.Map.Ranks(*entry.Daemon)
	}
	r.Restarts, _ = strconv.Atoi(os.Getenv("MUSTER_ATTEMPT"))
	r.Size, r.Universe, r.Bound, r.JobScratch = launch.Map.Size(), launch.Universe, launch.Spec.Binding != place.Unbound, os.Getenv("MUSTER_TMPDIR")
	for i, app := range launch.Spec.Apps {
		r.Programs = append(r.Programs, Program{app.Argv, cmp.Or(app.Dir, launch.Spec.Dir), cmp.Or(app.Ranks, r.Size), launch.Spec.Leader(i)})
	}
	return nil
}
