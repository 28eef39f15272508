package client

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/proc"
)

// Fence, called inside a rank, waits until every rank of the job has called it.
// What each wrote before is then there for all to read.
func Fence(ctx context.Context) error {
	name, nameErr := proc.ParseName(cmp.Or(os.Getenv("MUSTER_RUN"), os.Getenv("MUSTER_JOB")) + "." + os.Getenv("MUSTER_RANK"))
	attempt, attemptErr := strconv.Atoi(os.Getenv("MUSTER_ATTEMPT"))
	node := os.Getenv("MUSTER_NODE")
	if nameErr != nil || attemptErr != nil || node == "" {
		return fault.Invalid.Errorf("a fence works only inside a rank, where MUSTER_JOB, MUSTER_RANK, MUSTER_NODE and MUSTER_ATTEMPT are set")
	}
	if os.Getenv("MUSTER_RESPAWNS") != "" {
		return fault.Invalid.Errorf("a respawned rank cannot enter its job's fences, which go on without it")
	}
	if name.Job >= fsm.FirstTaskRun { // the attempt is the task's; its job has only one
		attempt = 0
	}
	dir, err := clusterdir.Find("")
	if err != nil {
		return err
	}
	entry := keeper.FenceEntry{Run: fsm.RunID{Job: name.Job, Attempt: attempt}, Rank: name.Rank, Token: rand.Uint64() | 1}
	// A rank outlives its daemon, however long the next takes to come; and if
	// none comes, the keeper ends the rank.
	for {
		session, err := connect.Open(ctx, dir, node)
		if err == nil {
			_, err = connect.Call(ctx, session, api.Fence, entry)
			_ = session.Close()
		}
		if contact, _ := dir.Contact(node); !errors.Is(err, fault.Unreachable) || !contact.Keeper.Alive() {
			return err
		}
	}
}
