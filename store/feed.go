package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	fanOut    = 8
	feedBatch = 2 << 20
	// feedBeat is how long an idle parent holds a call, and how often a child
	// looks again at whose child it should be.
	feedBeat = time.Second
	// staleFeed is the age of a parent's news from the head at which it is given
	// up. Each level of the tree may add a feedBeat.
	staleFeed = 8 * feedBeat
	// fosterTime is how long a child stays with a parent that is not its own.
	fosterTime = 10 * time.Second
)

type feedReply struct {
	Entries  []entry
	TooFar   bool // the caller needs a snapshot
	Head     Head
	NewsTime time.Duration // since the parent's news from the head was fresh
}

// methodFeed waits for the entries after an index.
const methodFeed transport.Method[uint64, feedReply] = "feed"

var processStart = time.Now()

func uptime() time.Duration { return time.Since(processStart) }

// SinceContact returns how long ago this daemon's state was known to be the head's.
func (s *Store) SinceContact() time.Duration {
	if s.office.Load() != nil {
		s.headContact.Store(int64(uptime()))
	}
	return uptime() - time.Duration(s.headContact.Load())
}

func (s *Store) serveFeed(ctx context.Context, after uint64) (feedReply, error) {
	ctx, cancel := context.WithTimeout(ctx, feedBeat)
	defer cancel()
	_ = s.AwaitIndex(ctx, after+1) // an empty reply is the heartbeat
	entries, kept := s.entriesAfter(after, feedBatch)
	head, _ := s.heads.current()
	return feedReply{entries, !kept, head, s.SinceContact()}, nil
}

// ancestors returns a member's path to the head, nearest first. The tree is a
// heap of the head, the other voters, then the nodes that are up.
func ancestors(state *fsm.State, head, self proc.MemberID) []proc.MemberID {
	order := []proc.MemberID{head}
	for _, voter := range state.Voters {
		if voter != head {
			order = append(order, voter)
		}
	}
	for node := range state.Nodes() {
		if node.State == fsm.Up && node.Member != head && !slices.Contains(state.Voters, node.Member) {
			order = append(order, node.Member)
		}
	}
	place := slices.Index(order, self)
	if place < 0 {
		place = len(order)
	}
	var path []proc.MemberID
	for place > 0 {
		place = (place - 1) / fanOut
		path = append(path, order[place])
	}
	return path
}

func (s *Store) ancestors() (path []proc.MemberID) {
	if head, _ := s.heads.current(); head.Member != "" {
		s.View(func(state *fsm.State) { path = ancestors(state, head.Member, s.self) })
	}
	return path
}

func (s *Store) followFeed() {
	backoff := notify.Backoff{Max: retryMax}
	for s.ctx.Err() == nil {
		_, changed := s.heads.current()
		ctx, cancel := context.WithCancel(s.ctx)
		go notify.CancelOn(ctx, changed, cancel)
		if o := s.office.Load(); o != nil {
			notify.CancelOn(ctx, o.ctx.Done(), cancel)
		} else if slices.ContainsFunc(append(s.ancestors(), s.informants()...), func(parent proc.MemberID) bool { return s.follow(ctx, parent) }) {
			backoff.Reset()
		} else {
			backoff.Pause(ctx, nil)
		}
		cancel()
	}
}

// follow takes entries from parent. It returns false if the parent fails or
// stalls, and true when it is time to look at the tree again.
func (s *Store) follow(ctx context.Context, parent proc.MemberID) bool {
	began := uptime()
	for checked := began; ; {
		if err := s.pull(ctx, parent); err != nil {
			if ctx.Err() == nil {
				s.heads.search()
			}
			return ctx.Err() != nil
		}
		if now := uptime(); now-checked > feedBeat {
			checked = now
			path := s.ancestors()
			if len(path) == 0 || path[0] != parent && now-began > fosterTime {
				return true
			}
		}
	}
}

var errStaleParent = errors.New("the parent has no news from the head")

func (s *Store) pull(ctx context.Context, parent proc.MemberID) error {
	call, cancel := context.WithTimeout(ctx, 3*feedBeat)
	defer cancel()
	// No parent knows more than the head, and a crowd of impatient readers
	// would otherwise cut every call short.
	if head, _ := s.heads.current(); parent != head.Member {
		go notify.CancelOn(call, s.lagging.Next(), cancel)
	}
	reply, err := methodFeed.Ask(call, s.config.Endpoint, parent, s.Index())
	if err != nil {
		return err
	}
	if reply.TooFar {
		return s.pullSnapshot(parent)
	}
	for _, e := range reply.Entries {
		if e.Prev > s.Index() {
			return errors.New("gap in the feed")
		}
		if _, err := s.apply(e.Index, e.Data); err != nil {
			s.fail(err)
			return err
		}
	}
	s.heads.learn(reply.Head)
	if fresh := int64(uptime() - reply.NewsTime); fresh > s.headContact.Load() {
		s.headContact.Store(fresh)
	}
	if len(reply.Entries) == 0 && reply.NewsTime > staleFeed {
		return errStaleParent
	}
	return nil
}
