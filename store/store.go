// Package store replicates the state machine. A few voters run Raft; every
// daemon follows the committed entries through the feed, forwards its writes
// to the head, and reads from its own copy.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// Config describes one daemon's Store.
type Config struct {
	Endpoint *transport.Endpoint
	// Dir holds the Raft log, if this daemon is ever asked to keep one.
	Dir string
	// Founder is set for the one member that may start a new log.
	Founder bool
	// Seed, if set, is the checkpoint that the founder's log continues from.
	Seed string
	// LogOpened is called once the log exists, before it can record a vote.
	LogOpened func() error
	// Committed, if set, is told how long each entry that this daemon led took.
	Committed func(time.Duration)
	// Peers lists some other daemons, for when the state names none that answers.
	Peers func() []proc.MemberID
	// Lead runs for each term in which this daemon is head.
	Lead func(*Office)
	// Dilation, if above 1, multiplies the time that other daemons have to answer.
	// It is for tests in which hundreds share one process.
	Dilation int
	// Vouch, if set, is called before the head gives an answer that it has
	// committed or confirmed, and may delay or withhold it.
	Vouch func(*Office) error
	Log   *slog.Logger
}

// Store is one daemon's copy of the state, and its way to change it.
type Store struct {
	*Replica
	config Config
	self   proc.MemberID
	ctx    context.Context
	fail   context.CancelCauseFunc
	tasks  sync.WaitGroup

	trouble  atomic.Pointer[string]
	troubled notify.Signal
	logged   bool // this member has had a log; for Start and keepRaft only

	founding chan founding
	heads    headTracker
	peers    peerChoice
	lineage  atomic.Pointer[lineage]
	raft     atomic.Pointer[consensus] // nil unless this daemon keeps a log
	office   atomic.Pointer[Office]    // nil unless it is head
	writes   batch.Batcher[[]fsm.Command, []fsm.Result]
	reads    batch.Batcher[struct{}, uint64]

	behind      atomic.Uint64
	lagging     notify.Signal // a reader finds the feed behind the head
	headContact atomic.Int64  // when news from the head was last fresh; see uptime
}

var errClosed = errors.New("store closed")

// New registers the store's methods on the endpoint. Call Start next.
func New(config Config) *Store {
	s := &Store{Replica: newReplica(), config: config, self: config.Endpoint.Member(), founding: make(chan founding)}
	s.ctx, s.fail = context.WithCancelCause(context.Background())
	s.heads.wanted = make(chan struct{}, 1)
	s.writes = batch.Batcher[[]fsm.Command, []fsm.Result]{Run: s.flush, Weigh: commandsSize, Limit: maxEntrySize}
	s.reads = batch.Batcher[struct{}, uint64]{Run: batch.ForAll(s.fetchReadIndex)}
	s.headContact.Store(-int64(staleFeed))

	mux := &config.Endpoint.Mux
	methodCommit.Handle(mux, s.serveCommit)
	methodReadIndex.Handle(mux, s.serveReadIndex)
	methodProgress.Handle(mux, s.serveProgress)
	methodWho.Handle(mux, s.heads.serveWho)
	methodFeed.Handle(mux, s.serveFeed)
	config.Endpoint.Handle(transport.Snapshot, s.serveSnapshot)
	return s
}

// Start opens the Raft log, if there is one, and begins to follow the cluster.
func (s *Store) Start() error {
	if s.logged = HasLog(s.config.Dir); s.config.Founder || s.logged {
		if err := s.startRaft(s.config.Founder, s.config.Seed); err != nil {
			// Opening a log takes space, and the node must not be lost for want of it.
			if !s.logged || disk.Try(s.config.Dir, trialSize) == nil {
				return err
			}
			s.noteTrouble(err)
		}
	}
	s.tasks.Go(s.keepRaft)
	s.tasks.Go(s.searchHeads)
	s.tasks.Go(s.followFeed)
	return nil
}

func (s *Store) dilated(d time.Duration) time.Duration {
	return d * time.Duration(max(s.config.Dilation, 1))
}

// HasLog reports whether this member has ever been part of Raft.
func (s *Store) HasLog() bool { return HasLog(s.config.Dir) }

// Failed is closed when the store cannot go on, as when its log is damaged.
// The daemon must then exit.
func (s *Store) Failed() <-chan struct{} { return s.ctx.Done() }

// Err says why the store failed.
func (s *Store) Err() error { return context.Cause(s.ctx) }

// Close stops the store.
func (s *Store) Close() error {
	s.fail(errClosed)
	s.tasks.Wait()
	return s.stopRaft()
}
