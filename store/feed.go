package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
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
	if s.Index() == 0 {
		return feedReply{}, fault.Unreachable.Errorf("this daemon has no state yet")
	}
	ctx, cancel := context.WithTimeout(ctx, feedBeat)
	defer cancel()
	_ = s.AwaitIndex(ctx, after+1) // an empty reply is the heartbeat
	entries, kept := s.entriesAfter(after, feedBatch)
	head, _ := s.heads.current()
	return feedReply{entries, !kept, head, s.SinceContact()}, nil
}

func (s *Store) followFeed() {
	backoff := notify.Backoff{Max: feedBeat}
	for s.ctx.Err() == nil {
		_, changed := s.heads.current()
		ctx, cancel := context.WithCancel(s.ctx)
		go notify.CancelOn(ctx, changed, cancel)
		if o := s.office.Load(); o != nil {
			notify.CancelOn(ctx, o.ctx.Done(), cancel)
		} else if s.followAny(ctx) {
			backoff.Reset()
		} else {
			backoff.Pause(ctx, s.lagging.Next())
		}
		cancel()
	}
}

// followAny follows the first daemon that will serve, and reports whether one did.
func (s *Store) followAny(ctx context.Context) bool {
	path, own := s.ancestors(), proc.MemberID("")
	if len(path) > 0 {
		own = path[0]
	}
	follow := func(parent proc.MemberID) bool { return s.follow(ctx, parent, own) }
	// An empty state shows no tree, and the head cannot fill every newcomer of a large cluster.
	if s.Index() == 0 && len(path) > 0 {
		if peers := s.config.Peers(); len(peers) > fanOut && peers[len(peers)-1] != s.self && follow(peers[len(peers)-1]) {
			return true
		}
	}
	return slices.ContainsFunc(path, follow) || slices.ContainsFunc(s.informants(), follow)
}

// follow takes entries from parent, in place of own if that is another. It returns
// false if the parent fails or stalls, and true when it is time to choose again.
func (s *Store) follow(ctx context.Context, parent, own proc.MemberID) bool {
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
			if len(path) == 0 || path[0] != parent && (path[0] != own || now-began > fosterTime) {
				return true
			}
		}
	}
}

// fedByOthers reports whether news of a new head can be left to come down the
// tree. If every daemon asked the voters, they would be swamped when most needed.
func (s *Store) fedByOthers() bool {
	depth := len(s.ancestors())
	return depth > 1 && s.SinceContact() < min(s.dilated(time.Duration(depth+1)*feedBeat), s.Header().NodeTimeout/3)
}

var errStaleParent = errors.New("the parent has no news from the head")

func (s *Store) pull(ctx context.Context, parent proc.MemberID) error {
	call, cancel := context.WithTimeout(ctx, s.dilated(3*feedBeat))
	defer cancel()
	// No parent knows more than the head, and a crowd of impatient readers
	// would otherwise cut every call short.
	if head, _ := s.heads.current(); parent != head.Member {
		go notify.CancelOn(call, s.lagging.Next(), cancel)
	} else { // the daemons below rely on this one to notice that it has frozen
		overdue := time.AfterFunc(feedBeat+slowHead, s.heads.search)
		defer overdue.Stop()
	}
	reply, err := methodFeed.Ask(call, s.config.Endpoint, parent, s.Index())
	if err != nil {
		return err
	}
	s.heads.learn(reply.Head) // first, as the entries wake the children, who are told of it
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
	if fresh := int64(uptime() - reply.NewsTime); fresh > s.headContact.Load() {
		s.headContact.Store(fresh)
	}
	if len(reply.Entries) == 0 && reply.NewsTime > s.dilated(staleFeed) {
		return errStaleParent
	}
	return nil
}
