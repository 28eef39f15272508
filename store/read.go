package store

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// feedLag is how long a reader waits on a feed that brings nothing before another parent is tried.
const feedLag = 250 * time.Millisecond

// witness is a member's Raft term, read after the reads that it vouches for began.
type witness struct {
	Member proc.MemberID
	Term   uint64
}

// progress is where a member's own Raft stands; the feed plays no part in it.
type progress struct{ Term, LastIndex uint64 }

const (
	methodReadIndex transport.Method[witness, uint64]          = "readindex"
	methodProgress  transport.Method[transport.None, progress] = "progress"
)

// Sync returns once the local state holds every write that was acknowledged
// before the call, so that a View after it is linearizable.
func (s *Store) Sync(ctx context.Context) error {
	var index uint64
	if err := s.persist(ctx, func() (err error) {
		index, err = s.reads.Do(ctx, struct{}{})
		return err
	}); err != nil {
		return s.noQuorum()
	}
	s.behind.Store(index - min(index, s.Index()))
	return s.CatchUp(ctx, index)
}

// Behind returns by how many entries the last Sync found the local state short of the head's.
func (s *Store) Behind() uint64 { return s.behind.Load() }

// CatchUp waits for an entry that is known to be committed.
func (s *Store) CatchUp(ctx context.Context, index uint64) error {
	for reached := s.Index(); reached < index; reached = s.Index() {
		soon, cancel := context.WithTimeout(ctx, s.dilated(feedLag))
		err := s.AwaitIndex(soon, index)
		cancel()
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return fault.NoQuorum.Errorf("this daemon has not caught up with the head: it is at entry %d of %d", s.Index(), index)
		}
		if s.Index() == reached {
			s.lagging.Raise()
		}
	}
	return nil
}

func (s *Store) fetchReadIndex() (uint64, error) {
	if office, err := s.Office(s.ctx); err == nil {
		return office.confirm(witness{})
	}
	var own witness
	if c := s.raft.Load(); c != nil {
		own = witness{s.self, c.CurrentTerm()}
	}
	return askHead(s.ctx, s, methodReadIndex, own)
}

func (s *Store) serveReadIndex(ctx context.Context, w witness) (uint64, error) {
	office, err := s.Office(ctx)
	if err != nil {
		return 0, err
	}
	voters, _ := office.Members()
	if _, missing := office.unconfirmed(voters, w); missing == 0 {
		return office.confirm(w)
	}
	return office.Confirm(ctx)
}

func (s *Store) serveProgress(context.Context, transport.None) (progress, error) {
	c := s.raft.Load()
	if c == nil {
		return progress{}, fault.Unreachable.Errorf("this daemon keeps no log")
	}
	return c.progress(), nil
}

func (c *consensus) progress() progress { return progress{c.CurrentTerm(), c.LastIndex()} }
