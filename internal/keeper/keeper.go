// Package keeper holds a node's job processes, their pipes and their PMI
// sockets, which must outlive the daemon. It decides nothing: it does as the
// latest orders say while its lease lasts, and reports what happened.
package keeper

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/internal/topology"
	"github.com/muster-hpc/muster/transport"
)

// Config describes a Keeper.
type Config struct {
	Name       string // the node's
	Cluster    string
	ClusterDir string
	Spool      spool.Dir
	Scratch    string   // holds the jobs' temporary directories
	Env        []string // the node's own environment
	GPUs       []string
	Starter    child.Starter
	Commons    Commons
	// PMIxServer is the command that serves PMIx on its descriptor 3.
	PMIxServer []string
	PMIxToken  string
	// SharedMemory starts the paths of jobs' directories in memory, and of empty
	// files that end in a name for [pmi.RemoveSegments].
	SharedMemory string
	// TaskRunner returns the command that, followed by a task's own, runs it as a parallel job.
	TaskRunner func(TaskRun) []string
	// FakeTask, if set, stands in for tasks' processes, to measure all the rest.
	FakeTask func(task Task, stdout *spool.Buffer) fsm.Effort
	// FakePart does the same for a node's ranks.
	FakePart func(FakedPart) error
	// Terminated, if set, reports whether a signal has been sent that will end in Leave.
	Terminated func() bool
	// Deadline is the end of the allocation, in Unix nanoseconds, or 0.
	Deadline int64
	Clock    Clock
	// Solitude is how long the keeper goes without a lease before it leaves.
	Solitude time.Duration
	Log      *slog.Logger

	binder *topology.Binder // set by New
}

// Keeper runs the processes of one node.
type Keeper struct {
	// Mux answers the daemon.
	Mux transport.Mux

	config  Config
	journal journal
	lease   *lease
	devices devices
	servers servers
	ordered notify.Signal
	working sync.WaitGroup
	leaving chan struct{}
	left    chan struct{}

	mu     sync.Mutex
	orders Orders // the latest obeyed
	parts  map[fsm.RunID]*part
	hands  map[fsm.HandID]*hand
}

// New returns a Keeper with nothing to run. Leave ends it.
func New(config Config) *Keeper {
	config.binder = topology.NewBinder()
	k := &Keeper{config: config, parts: map[fsm.RunID]*part{}, leaving: make(chan struct{}), left: make(chan struct{})}
	k.journal.deadline = config.Deadline
	k.lease = newLease(config, k.left, k.Leave)
	k.servers = servers{config: &k.config, lease: k.lease, byLibrary: map[string]*server{}}
	k.servers.hardware.files = map[string]string{}
	k.devices.give(config.GPUs)
	Deal.Handle(&k.Mux, k.deal)
	Obey.Handle(&k.Mux, k.obey)
	Launch.Handle(&k.Mux, k.launch)
	Release.Handle(&k.Mux, k.release)
	Collect.Handle(&k.Mux, k.collect)
	AwaitOutput.Handle(&k.Mux, k.awaitOutput)
	WriteInput.Handle(&k.Mux, k.writeInput)
	EnterFence.Handle(&k.Mux, k.enterFence)
	Export.Handle(&k.Mux, k.export)
	Leave.Handle(&k.Mux, func(context.Context, transport.None) (transport.None, error) {
		k.Leave()
		return transport.None{}, nil
	})
	return k
}

// Leave ends every process, without blocking. How they end is not reported:
// that would be the node's doing, not theirs.
func (k *Keeper) Leave() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.isLeaving() {
		return
	}
	close(k.leaving)
	k.journal.seal()
	for _, p := range k.parts {
		p.stop(k.lease.held())
	}
	for _, h := range k.hands {
		h.close(k.lease.held())
	}
	go func() {
		k.working.Wait()
		k.servers.close()
		k.journal.noteLeft()
		close(k.left)
	}()
}

// Left is closed once Leave has been called and no process remains.
func (k *Keeper) Left() <-chan struct{} { return k.left }

func (k *Keeper) isLeaving() bool {
	select {
	case <-k.leaving:
		return true
	default:
		return false
	}
}

func (k *Keeper) obey(_ context.Context, orders Orders) ([]Need, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// A restarted daemon comes back with old state.
	if last := k.orders; orders.Epoch < last.Epoch || orders.Epoch == last.Epoch && orders.Index < last.Index {
		return nil, fault.Conflict.Errorf("orders from entry %d are older than those from %d", orders.Index, last.Index)
	}
	k.orders = orders
	defer k.ordered.Raise()
	if k.isLeaving() {
		return nil, nil
	}
	// What is no longer ours may be running elsewhere, so it is killed before
	// the lease can wake it.
	needs := append(k.obeyParts(orders.Parts), k.obeyHands(orders.Hands)...)
	k.lease.extend(orders.LeaseUntil)
	return needs, nil
}

func (k *Keeper) obeyHands(orders []HandOrder) (needs []Need) {
	hands := make(map[fsm.HandID]*hand, len(orders))
	for _, order := range orders {
		h := k.hands[order.Hand]
		if h == nil {
			h = newHand(k, order.Hand)
		}
		delete(k.hands, order.Hand)
		hands[order.Hand] = h
		if need := h.obey(order); need.Hand != 0 {
			needs = append(needs, need)
		}
	}
	for _, disowned := range k.hands {
		disowned.close(false)
	}
	k.hands = hands
	return needs
}

func (k *Keeper) deal(_ context.Context, d Dealing) (transport.None, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if h := k.hands[d.Hand]; h != nil && !k.isLeaving() {
		return transport.None{}, h.deal(d)
	}
	return transport.None{}, nil
}

func (k *Keeper) obeyParts(orders []PartOrder) (needs []Need) {
	parts := make(map[fsm.RunID]*part, len(orders))
	for _, order := range orders {
		p := k.parts[order.Run]
		if p == nil {
			p = newPart(&k.config, order.Run, &k.journal, k.lease, &k.servers)
		}
		delete(k.parts, order.Run)
		parts[order.Run] = p
		if need := p.obey(order); need.Launch || need.Release {
			needs = append(needs, need)
		}
	}
	for _, disowned := range k.parts {
		disowned.stop(false)
	}
	k.parts = parts
	return needs
}

func (k *Keeper) launch(_ context.Context, l Launching) (transport.None, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if p := k.parts[l.Run]; p != nil && !k.isLeaving() && p.prepare(l, k.orders.NodeTimeout) {
		run := p.run
		if k.config.FakePart != nil {
			run = p.runFaked
		}
		k.working.Go(run)
	}
	return transport.None{}, nil
}

func (k *Keeper) part(run fsm.RunID) *part {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.parts[run]
}

// awaitPart returns a part once the orders are new enough to tell, or nil if it is over.
func (k *Keeper) awaitPart(ctx context.Context, ref PartRef) (*part, error) {
	err := k.ordered.Until(ctx, func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return k.orders.Index >= ref.Since
	})
	return k.part(ref.Run), err
}

func (k *Keeper) release(_ context.Context, r Releasing) (transport.None, error) {
	if p := k.part(r.Run); p != nil {
		p.exchange.release(r)
	}
	return transport.None{}, nil
}

func (k *Keeper) awaitOutput(ctx context.Context, q OutputQuery) (OutputProgress, error) {
	ctx, cancel := context.WithTimeout(ctx, Hold)
	defer cancel()
	p, err := k.awaitPart(ctx, q.PartRef)
	if p == nil {
		return OutputProgress{Growing: err != nil}, nil
	}
	return p.output.await(ctx, q.Beyond), nil
}

func (k *Keeper) writeInput(ctx context.Context, in Input) (InputProgress, error) {
	ctx, cancel := context.WithTimeout(ctx, Hold)
	defer cancel()
	p, err := k.awaitPart(ctx, in.PartRef)
	if p == nil {
		return InputProgress{Offset: in.Offset, Closed: err == nil}, nil
	}
	return p.input.write(ctx, in), nil
}

func (k *Keeper) enterFence(ctx context.Context, entry FenceEntry) (transport.None, error) {
	p := k.part(entry.Run)
	if p == nil {
		return transport.None{}, fault.NotFound.Errorf("job %d has no running rank on %s", entry.Run.Job, k.config.Name)
	}
	return transport.None{}, p.exchange.fence(ctx, entry.Rank, entry.Token)
}
