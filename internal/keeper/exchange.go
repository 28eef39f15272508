package keeper

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

// maxFenceSize bounds what one node's ranks may put between two fences.
const maxFenceSize = 16 << 20

// exchange gathers a part's puts, and enters the node in a fence once all its
// ranks are there. After the fence it answers gets from memory.
type exchange struct {
	announce func([]fsm.Card)
	released notify.Signal

	mu        sync.RWMutex
	ranks     map[proc.Rank]*attendance
	values    map[string]string
	unsent    []fsm.Card
	size      int // of unsent
	announced int
	completed int
	blobs     map[string][]byte // the nodes' PMIx data in the last fence, by key

	nodeFence sync.Mutex // libpmix may ask for a fence before the last has ended
}

// blobPrefix starts the key of a node's PMIx data.
const blobPrefix = "pmix/"

type attendance struct {
	entered int    // the number of the last fence that the rank entered
	token   uint64 // with which it did
	exited  bool
}

func (x *exchange) open(ranks []proc.Rank) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ranks, x.values = make(map[proc.Rank]*attendance, len(ranks)), map[string]string{}
	for _, rank := range ranks {
		x.ranks[rank] = new(attendance)
	}
}

// learn takes in what a job's spawner put for it.
func (x *exchange) learn(cards []fsm.Card) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, card := range cards {
		x.values[card.Key] = string(card.Value.Data)
	}
}

func (x *exchange) put(rank proc.Rank, key, value string) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	err := x.addLocked(fsm.Card{Rank: rank, Key: key, Value: proc.ValueOf(value)})
	if err == nil {
		x.values[key] = value
	}
	return err
}

func (x *exchange) addLocked(card fsm.Card) error {
	if x.size+card.Size() > maxFenceSize {
		return fmt.Errorf("a node's ranks may put %d bytes between fences", maxFenceSize)
	}
	x.unsent, x.size = append(x.unsent, card), x.size+card.Size()
	return nil
}

func (x *exchange) get(key string) (string, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	value, ok := x.values[key]
	return value, ok
}

// fence waits in the next fence, or with a token that the rank has used, in the same one again.
func (x *exchange) fence(ctx context.Context, rank proc.Rank, token uint64) error {
	x.mu.Lock()
	a := x.ranks[rank]
	if a == nil {
		x.mu.Unlock()
		return fault.NotFound.Errorf("rank %d is not on this node", rank)
	}
	if token == 0 || token != a.token {
		a.entered, a.token = x.completed+1, token
		x.announceIfFull()
	}
	number := a.entered
	x.mu.Unlock()
	return x.released.Until(ctx, func() bool { return !x.behind(number) })
}

// fenceNode enters all the node's ranks in the next fence, with the data that
// libpmix has gathered from them. It returns the data of all nodes.
func (x *exchange) fenceNode(ctx context.Context, node proc.Vpid, data []byte) (all []byte, err error) {
	x.nodeFence.Lock()
	defer x.nodeFence.Unlock()
	x.mu.Lock()
	number := x.completed + 1
	if len(data) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(x.ranks)))
		err = x.addLocked(fsm.Card{Rank: first, Key: blobPrefix + strconv.Itoa(int(node)), Value: proc.ValueOf(data)})
	}
	if err == nil {
		for _, a := range x.ranks {
			if !a.exited {
				a.entered = number
			}
		}
		x.announceIfFull()
	}
	x.mu.Unlock()
	if err == nil {
		err = x.released.Until(ctx, func() bool { return !x.behind(number) })
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	defer clear(x.blobs) // libpmix keeps its own copy
	return slices.Concat(slices.Collect(maps.Values(x.blobs))...), err
}

// exit calls report before any fence can be announced without the rank, so
// that the state machine knows the fence is short of one.
func (x *exchange) exit(rank proc.Rank, report func(fences int)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	a := x.ranks[rank]
	a.exited = true
	report(a.entered)
	x.announceIfFull()
}

func (x *exchange) announceIfFull() {
	waiting := false
	for _, a := range x.ranks {
		if a.entered <= x.completed && !a.exited {
			return
		}
		waiting = waiting || a.entered > x.completed
	}
	if waiting && x.announced == x.completed {
		x.announced++
		x.announce(x.unsent)
		x.unsent, x.size, x.blobs = nil, 0, map[string][]byte{}
	}
}

// behind reports whether the fence of that number has yet to be released here.
func (x *exchange) behind(fence int) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.completed < fence
}

func (x *exchange) release(r Releasing) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if r.Fence != x.announced || r.Fence <= x.completed {
		return
	}
	for _, card := range r.Cards {
		if card.Value.Type == proc.TypeBytes { // PMI puts only strings
			x.blobs[card.Key] = card.Value.Data
		} else {
			x.values[card.Key] = string(card.Value.Data)
		}
	}
	if r.Last {
		x.completed = r.Fence
		x.released.Raise()
	}
}
