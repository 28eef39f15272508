package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/store"
	"github.com/muster-hpc/muster/transport"
)

const fromCheckpoint = "the checkpoint"

// heritage is the most advanced copy of the state that has been found so far.
type heritage struct {
	state  *fsm.State
	source string
	// damage is set if the checkpoint held entries that no copy has.
	damage error
}

func (h *heritage) offer(state *fsm.State, source string) {
	if state.Index > 0 && store.Later(state, h.state) {
		h.state, h.source = state, source
	}
}

// gather looks at the checkpoint and at every Raft log of the epoch that this
// host can read. What cannot be read matters only if nothing can.
func (h *heritage) gather(dir clusterdir.Dir, epoch uint64, checkpoint string, note func(string)) error {
	var errs []error
	consider := func(source string, state *fsm.State, err error) {
		if state != nil {
			h.offer(state, source)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", source, err))
		}
	}
	if checkpoint != "" {
		state, err := store.LoadCheckpoint(checkpoint)
		consider(fromCheckpoint, state, err)
	}
	entries, _ := os.ReadDir(dir.Path("nodes"))
	for _, entry := range entries {
		for _, log := range dir.Node(entry.Name()).FindLogs(epoch, store.HasLog) {
			state, err := store.SalvageLog(log)
			consider("the log of "+entry.Name(), state, err)
		}
	}
	err := errors.Join(errs...)
	switch {
	case errors.Is(err, fsm.ErrNewerFormat): // the rest may be older than it
		return err
	case h.state == nil:
		return errors.Join(errors.New("no copy of the cluster's state can be read"), err)
	case err != nil:
		for _, err := range errs {
			note("passed over " + err.Error())
		}
	}
	if damage, ok := errors.AsType[*store.CheckpointDamage](err); ok && h.state.Index < damage.Written {
		h.damage = damage
	}
	return nil
}

// Recover brings a cluster back whose voters are mostly gone for good. It stops
// the daemons that are left, and starts a new epoch from the most advanced copy
// of the state: on their nodes, unless the request names others.
func Recover(ctx context.Context, dir clusterdir.Dir, request Request) (Launched, error) {
	secret, err := dir.Secret()
	if err != nil {
		return Launched{}, fmt.Errorf("%w in %s: %w", connect.ErrNoCluster, dir, err)
	}
	settings, err := dir.Settings()
	if err != nil {
		return Launched{}, err
	}
	request.recovery = new(recovery)
	if err := request.recovery.survey(ctx, dir, transport.NewDialer(transport.TCP{}, secret, 0)); err != nil {
		return Launched{}, err
	}
	if settings.Launch == 0 {
		return Launched{}, errors.New("this directory holds only a copy of the secret; recover from the one that the cluster was started in")
	}
	if _, err := Down(ctx, dir); err != nil {
		return Launched{}, err
	}
	request.MinNodes = cmp.Or(request.MinNodes, 1)
	return Up(ctx, dir, request)
}

// recovery is what the surviving daemons had.
type recovery struct {
	heritage
	survivors []clusterdir.Contact
}

func (r *recovery) survey(ctx context.Context, dir clusterdir.Dir, dialer *transport.Dialer) error {
	contacts := dir.Contacts()
	statuses := make([]*api.Status, len(contacts))
	var asking sync.WaitGroup
	for i, contact := range contacts {
		asking.Go(func() {
			if link, err := connect.Dial(ctx, dialer, contact); err == nil {
				conn := link.Calls(5 * time.Second)
				defer conn.Close()
				if status, err := api.GetStatus.Call(ctx, conn, transport.None{}); err == nil {
					statuses[i] = &status
				}
			}
		})
	}
	asking.Wait()
	best := -1
	for i, status := range statuses {
		switch {
		case status == nil:
			continue
		case !status.Stale:
			return fmt.Errorf("the cluster has a head, %s, so there is nothing to recover", status.Head)
		case best < 0 || status.Index > statuses[best].Index:
			best = i
		}
		r.survivors = append(r.survivors, contacts[i])
	}
	if best < 0 {
		return nil
	}
	link, err := connect.DialChannel(ctx, dialer, contacts[best], transport.Snapshot)
	if err != nil {
		return err
	}
	state, err := store.ReceiveSnapshot(ctx, link)
	if err == nil {
		r.offer(state, "the copy on "+contacts[best].Name)
	}
	return err
}

// nodes narrows the last nodes to the survivors, with this host if none of them could read the seed.
func (r *recovery) nodes(last []clusterdir.NodePlan) []clusterdir.NodePlan {
	if len(r.survivors) == 0 {
		return last
	}
	shared := false
	plans := slices.DeleteFunc(slices.Clone(last), func(p clusterdir.NodePlan) bool {
		i := slices.IndexFunc(r.survivors, func(c clusterdir.Contact) bool { return c.Name == p.Name })
		shared = shared || i >= 0 && r.survivors[i].Shared
		return i < 0
	})
	if !shared && !slices.ContainsFunc(plans, func(p clusterdir.NodePlan) bool { return p.Name == hostname() }) {
		plans = append(plans, clusterdir.NodePlan{Name: hostname(), Here: true})
	}
	return plans
}
