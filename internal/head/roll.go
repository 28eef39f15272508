package head

import (
	"context"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	rollTick = 200 * time.Millisecond
	// reconnectTime is how long a node has to come back before it is suspect. A
	// restarted daemon, or one that looks for a new head, needs far less.
	reconnectTime = time.Second
)

// roll is one term's record of when each node last asked for its lease. It
// starts empty: a new head restarts every clock.
type roll struct {
	term
	vanished func() map[proc.MemberID]bool
	settled  notify.Signal // a node that was in doubt has called

	mu    sync.Mutex
	nodes map[fsm.KeeperID]*presence
	// arrived is when a node last made its first call. A new head gets every
	// node's handshake at once, and suspects none for being late in that queue.
	arrived time.Time
}

type presence struct {
	heard     time.Time
	conn      *transport.Conn // of the last request, if there was one
	doubted   time.Time       // when it was first found unconnected
	vanished  time.Time       // when gossip gave it up
	condemned bool            // its loss has been proposed, so it gets no lease
}

func (p *presence) connected() bool { return p.conn != nil && p.conn.Err() == nil }

func newRoll(t term, vanished func() map[proc.MemberID]bool) *roll {
	return &roll{term: t, vanished: vanished, nodes: map[fsm.KeeperID]*presence{}}
}

func (r *roll) presenceLocked(id fsm.KeeperID) *presence {
	if r.nodes[id] == nil {
		r.nodes[id] = &presence{heard: time.Now()}
	}
	return r.nodes[id]
}

func (r *roll) renew(ctx context.Context, id fsm.KeeperID, conn *transport.Conn) (uint64, error) {
	r.mu.Lock()
	p := r.presenceLocked(id)
	condemned, wasConnected := p.condemned, p.connected()
	if p.conn == nil {
		r.arrived = time.Now()
	}
	p.heard, p.conn, p.doubted = time.Now(), conn, time.Time{}
	r.mu.Unlock()
	if condemned {
		return 0, fault.Evicted
	}
	if !wasConnected {
		r.settled.Raise()
	}
	index, err := r.office.Confirm(ctx)
	if err == nil {
		r.store.View(func(state *fsm.State) { _, err = state.Holder(id) })
	}
	return index, err
}

// inDoubt returns the nodes that count as up but may have just died. Work
// placed on one would hang for the node timeout.
func (r *roll) inDoubt(state *fsm.State) map[proc.Vpid]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	doubted := map[proc.Vpid]bool{}
	for node := range state.Nodes() {
		if node.State == fsm.Up && !r.presenceLocked(node.ID()).connected() {
			doubted[node.Vpid] = true
		}
	}
	return doubted
}

func (r *roll) watch() {
	ctx := r.office.Context()
	for last := time.Now(); notify.Pause(ctx, rollTick, nil); last = time.Now() {
		vanished := r.vanished()
		var verdicts []fsm.Op
		r.store.View(func(state *fsm.State) { verdicts = r.judge(state, time.Since(last)-rollTick, vanished) })
		if _, err := r.store.ProposeAll(ctx, verdicts); err != nil {
			continue
		}
		r.abdicateIfDeaf()
		r.mu.Lock()
		for _, op := range verdicts {
			if mark := op.(*fsm.Mark); mark.State == fsm.Lost {
				delete(r.nodes, mark.ID) // it may join again
			}
		}
		r.mu.Unlock()
	}
}

// judge returns the changes of state that are due. Time for which the head
// itself was stalled, frozen or applying a long entry, is not held against the nodes.
func (r *roll) judge(state *fsm.State, stalled time.Duration, vanished map[proc.MemberID]bool) (verdicts []fsm.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for id := range r.nodes {
		if _, err := state.Holder(id); err != nil {
			delete(r.nodes, id)
		}
	}
	for node := range state.Nodes() {
		if !node.State.Present() {
			continue
		}
		p := r.presenceLocked(node.ID())
		if stalled > rollTick {
			p.heard = p.heard.Add(min(stalled, now.Sub(p.heard)))
		}
		if p.conn == nil && p.doubted.Before(r.arrived) {
			p.doubted = time.Time{}
		}
		verdict := p.verdict(now, state.NodeTimeout, vanished[node.Member])
		if verdict != node.State && (verdict != fsm.Up || p.connected()) {
			r.log.Info("node is "+verdict.String(), "node", node.Name)
			verdicts = append(verdicts, &fsm.Mark{ID: node.ID(), State: verdict, Term: r.office.Term})
		}
	}
	return verdicts
}

func (p *presence) verdict(now time.Time, timeout time.Duration, vanished bool) fsm.NodeState {
	since := func(mark *time.Time, holds bool) {
		if !holds {
			*mark = time.Time{}
		} else if mark.IsZero() {
			*mark = now
		}
	}
	since(&p.doubted, !p.connected())
	since(&p.vanished, vanished)
	switch silence := now.Sub(p.heard); {
	case p.condemned || silence >= timeout:
		p.condemned = true
		return fsm.Lost
	case silence > 2*RenewEvery(timeout), p.vanished.After(p.heard), !p.connected() && now.Sub(p.doubted) >= reconnectTime:
		return fsm.Suspect
	}
	return fsm.Up
}
