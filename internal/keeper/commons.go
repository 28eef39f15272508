package keeper

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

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

func (p *part) publish(publication pmix.Publication) error {
	_, err := p.config.Commons.Commit(p.stopping, &fsm.Publish{Run: p.id, Name: publication.Name, Value: proc.ValueOf(wire.Marshal(&publication))})
	return err
}

func (p *part) unpublish(owner fsm.RunID, name string) error {
	_, err := p.config.Commons.Commit(p.stopping, &fsm.Unpublish{Run: owner, Name: name})
	return err
}

func (p *part) lookup(query pmix.NameQuery) (found pmix.Publication, err error) {
	ctx := p.stopping
	if query.Wait && query.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, query.Timeout)
		defer cancel()
	}
	for {
		item, err := p.config.Commons.Key(ctx, fsm.NameKey(query.Name), query.Wait)
		if ctx.Err() != nil {
			return found, fault.NotFound.Errorf("%q was not published in time", query.Name)
		} else if err != nil {
			return found, err
		}
		if err := wire.Unmarshal(item.Value.Data, &found); err != nil || !found.Once {
			return found, err
		}
		// Of several readers, it goes to the one that removes it.
		if err := p.unpublish(found.By.Run, query.Name); !query.Wait || !errors.Is(err, fault.NotFound) {
			return found, err
		}
	}
}

// hostsIn reads a hint such as a,b:2 into a name for each slot. The names that
// a rank knows its own host by stand for this node, which may share it with others.
func (p *part) hostsIn(hint string) (names []string) {
	const mostSlots = 1 << 12
	here, _ := os.Hostname()
	for entry := range strings.FieldsSeq(strings.ReplaceAll(hint, ",", " ")) {
		slots := 1
		if name, count, _ := strings.Cut(entry, ":"); count != "" {
			if n, err := strconv.Atoi(count); err == nil && n > 0 { // else it is no node's name, and is refused
				entry, slots = name, min(n, mostSlots)
			}
		}
		if entry == "localhost" || entry == here {
			entry = p.config.Name
		}
		names = append(names, slices.Repeat([]string{entry}, slots)...)
	}
	return names
}

// spawnJob returns once the new job has its nodes. Its Hosts are still the rank's hints.
func (p *part) spawnJob(spawn fsm.Spawn) (Launching, error) {
	// Open MPI passes on its whole environment, with what holds only for this rank on this node.
	ours := namesOf(pmix.Defaults("", false))
	for i := range spawn.Apps {
		spawn.Apps[i].Env = slices.DeleteFunc(spawn.Apps[i].Env, ours.match)
	}
	for i, hints := range spawn.Hosts {
		spawn.Hosts[i] = p.hostsIn(strings.Join(hints, ","))
	}
	result, err := p.config.Commons.Commit(p.stopping, &spawn)
	if err != nil {
		return Launching{}, err
	}
	return p.config.Commons.Describe(p.stopping, fsm.RunID{Job: result.Job})
}
