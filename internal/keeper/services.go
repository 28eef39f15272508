package keeper

import (
	"fmt"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/pmi"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/proc"
)

// What a rank may ask through PMI beside the exchange.

func (r *rank) id() fsm.RankID { return fsm.RankID{Run: r.part.id, Rank: r.number} }
func (r *rank) Number() int    { return int(r.number) }

func (r *rank) Publish(name, port string) error {
	return r.publish(pmix.Publication{By: r.id(), Name: name, Value: proc.ValueOf(port)})
}

func (r *rank) Unpublish(name string) error { return r.unpublish(r.part.id, name) }

func (r *rank) Lookup(name string) (string, error) {
	found, err := r.lookup(pmix.NameQuery{Name: name})
	return string(found.Value.Data), err
}

func (r *rank) Spawn(request pmi.Spawning) error {
	spawn := fsm.Spawn{Spawner: fsm.Spawner{By: r.id()}}
	for _, command := range request.Commands {
		spawn.Apps = append(spawn.Apps, fsm.App{Argv: command.Argv, Ranks: command.Ranks, Dir: command.Dir})
		spawn.Hosts = append(spawn.Hosts, []string{command.Hosts})
	}
	for _, pair := range request.Preput {
		spawn.Spawner.Cards = append(spawn.Spawner.Cards, fsm.Card{Key: pair[0], Value: proc.ValueOf(pair[1])})
	}
	_, err := r.spawnJob(spawn)
	return err
}

// noticeboard holds the values that a part's ranks share without a fence.
type noticeboard struct {
	changed notify.Signal // also when a rank exits

	mu     sync.Mutex
	values map[string]string
	size   int
}

func (r *rank) PutOnNode(key, value string) error {
	b := &r.part.noticeboard
	b.mu.Lock()
	defer b.mu.Unlock()
	size := b.size + len(key) + len(value)
	if old, replaced := b.values[key]; replaced {
		size -= len(key) + len(old)
	}
	if size > maxFenceSize {
		return fmt.Errorf("a node's ranks may share %d bytes", maxFenceSize)
	}
	if b.values == nil {
		b.values = map[string]string{}
	}
	b.values[key], b.size = value, size
	b.changed.Raise()
	return nil
}

func (r *rank) GetOnNode(key string, wait bool) (value string, found bool, err error) {
	b := &r.part.noticeboard
	err = b.changed.Until(r.asking, func() bool {
		hopeless := r.isLastOnNode() // judged first, since a rank puts before it exits
		b.mu.Lock()
		defer b.mu.Unlock()
		value, found = b.values[key]
		return found || !wait || hopeless
	})
	if err == nil && wait && !found {
		err = fault.NotFound.Errorf("no rank is left on this node to put %q", key)
	}
	return value, found, err
}

func (r *rank) isLastOnNode() bool {
	for _, other := range r.part.local {
		if other != r && !other.exited.Load() {
			return false
		}
	}
	return true
}
