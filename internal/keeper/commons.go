package keeper

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

// Commons is the cluster, for what ranks ask that reaches beyond their job's
// fences. Its calls wait out failovers.
type Commons interface {
	Commit(context.Context, fsm.Op) (fsm.Result, error)
	// Key reads one of the cluster's keys, if asked after waiting for it to exist.
	Key(ctx context.Context, key string, wait bool) (fsm.Item, error)
	// Describe waits for a run to start.
	Describe(context.Context, fsm.RunID) (Launching, error)
	// Spawned waits until all the ranks of a spawned run exist, or says why they never will.
	Spawned(context.Context, fsm.RunID) (Launching, error)
	// Meet waits until every node of a meeting has put its key.
	Meet(context.Context, Meeting) (pmix.Gathered, error)
	Export(context.Context, Exporting) ([]byte, error)
}

// Meeting is a collective of some ranks of one or more jobs. Each of their
// nodes puts its data under Prefix and its vpid.
type Meeting struct {
	Scope   fsm.Scope
	Prefix  string
	Members []fsm.RankID
}

// Exporting asks a rank's node for what the rank has put through PMIx.
type Exporting struct {
	Rank fsm.RankID
	Node proc.Vpid
}

func (r *rank) publish(publication pmix.Publication) error {
	_, err := r.part.config.Commons.Commit(r.asking, &fsm.Publish{Run: r.part.id, Name: publication.Name, Value: proc.ValueOf(wire.Marshal(&publication))})
	return err
}

func (r *rank) unpublish(owner fsm.RunID, name string) error {
	_, err := r.part.config.Commons.Commit(r.asking, &fsm.Unpublish{Run: owner, Name: name})
	return err
}

func (r *rank) lookup(query pmix.NameQuery) (found pmix.Publication, err error) {
	ctx := r.asking
	if query.Wait && query.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, query.Timeout)
		defer cancel()
	}
	for {
		item, err := r.part.config.Commons.Key(ctx, fsm.NameKey(query.Name), query.Wait)
		if ctx.Err() != nil {
			return found, fault.NotFound.Errorf("%q was not published in time", query.Name)
		} else if err != nil {
			return found, err
		}
		if err := wire.Unmarshal(item.Value.Data, &found); err != nil || !found.Once {
			return found, err
		}
		// Of several readers, it goes to the one that removes it.
		if err := r.unpublish(found.By.Run, query.Name); !query.Wait || !errors.Is(err, fault.NotFound) {
			return found, err
		}
	}
}
