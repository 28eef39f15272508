package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/muster-hpc/muster/internal/fault"
)

// Raft's VerifyLeader passes here, as it counts the standby.
func TestHeadCutOffWithAStandbyServesNoRead(t *testing.T) {
	c := newCluster(t, 3, 1, 0)
	c.put(c.ids[0], "k", "old")
	old, standby := c.office(), c.store(c.ids[3])
	c.isolate(old.store.self, standby.self)

	// Until its lease runs out the head believes in itself, so ask at once.
	var asking sync.WaitGroup
	for _, w := range []witness{{}, {standby.self, old.Term}, {old.store.self, old.Term}} {
		asking.Go(func() {
			if index, err := old.confirm(w); err == nil {
				t.Errorf("with witness %+v the term was confirmed, at index %d", w, index)
			}
		})
	}
	c.put(c.office(old.store.self).store.self, "k", "new")
	asking.Wait()
	for _, s := range []*Store{old.store, standby} {
		if err := s.Sync(c.soon()); !errors.Is(err, fault.NoQuorum) {
			t.Errorf("a read through %s gave %v", s.self, err)
		}
	}
	c.heal()
	c.want("k", "new", c.ids...)
}

// A head that was frozen wakes with its office, and with voters that answer.
func TestVotersInALaterTermDoNotVouch(t *testing.T) {
	c := newCluster(t, 3, 0, 0)
	o := c.office()
	woken := &Office{Term: o.Term - 1, store: o.store, raft: o.raft, ctx: c.ctx}
	others, missing := woken.unconfirmed(c.ids, witness{c.except(o.store.self)[0], o.Term})
	if missing != 1 || woken.poll(others, missing) {
		t.Errorf("term %d was confirmed during term %d", woken.Term, o.Term)
	}
}

func TestReadAfterAConfigurationEntry(t *testing.T) {
	c := newCluster(t, 1, 1, 0)
	must(0, c.office().Remove(c.ids[1])) // the last entry is now one that the state never sees
	c.want("k", "", c.ids...)
}

// register takes the value written as its input, or "" for a read.
var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		if input == "" {
			return output == state, state
		}
		return true, input
	},
}

type recorder struct {
	cluster *cluster
	clock   atomic.Int64
	mu      sync.Mutex
	history []porcupine.Operation
}

// use makes one read or write through any daemon.
func (r *recorder) use(ctx context.Context) {
	c := r.cluster
	s := c.store(c.ids[rand.IntN(len(c.ids))])
	if s == nil {
		return
	}
	op := porcupine.Operation{Input: "", Call: r.clock.Add(1)}
	var err error
	if rand.IntN(2) == 0 {
		op.Input = fmt.Sprint(op.Call)
		_, err = s.Commit(ctx, once(uint64(op.Call), putOp("k", fmt.Sprint(op.Call))))
	} else {
		err = s.Sync(ctx)
		op.Output = local(s.Replica, "k")
	}
	switch op.Return = r.clock.Add(1); {
	case errors.Is(err, fault.Unknown):
		op.Return = math.MaxInt64
	case errors.Is(err, fault.NoQuorum):
		return
	case err != nil:
		c.t.Errorf("neither done, refused nor in doubt: %v", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = append(r.history, op)
}

func (r *recorder) progress() {
	count := func() int {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.history)
	}
	goal := count() + 40
	r.cluster.eventually("the clients make progress", func() bool { return count() >= goal })
}

func TestLinearizableUnderFailovers(t *testing.T) {
	c := newCluster(t, 3, 1, 1)
	r := recorder{cluster: c}
	working, stop := context.WithCancel(c.ctx)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for range 5 {
		clients.Go(func() {
			for working.Err() == nil {
				ctx, cancel := context.WithTimeout(c.ctx, time.Second)
				r.use(ctx)
				cancel()
			}
		})
	}
	for range 2 {
		r.progress()
		head := c.head()
		c.stop(head)
		r.progress()
		c.start(head)
		r.progress()
		head = c.head()
		c.isolate(head, c.ids[3])
		c.put(c.office(head).store.self, "other", "v")
		c.heal()
	}
	r.progress()
	stop()
	clients.Wait()
	if verdict := porcupine.CheckOperationsTimeout(register, r.history, 30*time.Second); verdict != porcupine.Ok {
		t.Errorf("the history of %d operations is %s", len(r.history), verdict)
	}
}
