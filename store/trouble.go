package store

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/notify"
)

// A member whose disk fails or hangs stops Raft and goes on as a replica, which
// needs no disk; so its node keeps its lease and its work. It takes up its log
// again once the disk takes writes.

const (
	// The disk is tried again after firstRest, and twice as late each time that
	// it takes the trial but then fails again within longestRest.
	firstRest   = time.Second
	longestRest = time.Minute
	trialSize   = 1 << 20
)

// Trouble says why this daemon cannot keep a log, or is empty if it can. The
// channel closes when that changes.
func (s *Store) Trouble() (string, <-chan struct{}) {
	changed := s.troubled.Next()
	if why := s.trouble.Load(); why != nil {
		return *why, changed
	}
	return "", changed
}

// ownTrouble ends a message about there being no head, which cannot then be told of it.
func (s *Store) ownTrouble() string {
	if why, _ := s.Trouble(); why != "" {
		return "; the daemon that was asked cannot keep its log: " + why
	}
	return ""
}

// StandDown lets another daemon lead, because this one's disks do not let it.
func (o *Office) StandDown(why error) {
	if o.ctx.Err() == nil {
		o.store.standDown(o.raft, why)
	}
}

// standDown silences a Raft member at once, however its goroutines are stuck.
func (s *Store) standDown(c *consensus, why error) {
	if errors.Is(why, ErrDamaged) { // only a new daemon can become a new member
		s.fail(why)
		return
	}
	if c.ctx.Err() != nil {
		return
	}
	c.stop()
	if o := s.office.Load(); o != nil && o.raft == c {
		s.office.CompareAndSwap(o, nil)
	}
	s.noteTrouble(why)
}

func (s *Store) noteTrouble(why error) {
	if s.trouble.CompareAndSwap(nil, new(why.Error())) {
		s.troubled.Raise()
		s.config.Log.Error("this node cannot keep the log; it goes on without a vote until its disk is mended", "error", why)
	}
}

// convalesce returns once the disk takes writes again, or the store is closed.
func (s *Store) convalesce(rest time.Duration) {
	_ = s.stopRaft() // it can only repeat the trouble
	for notify.Pause(s.ctx, rest, nil) {
		if disk.Try(s.config.Dir, trialSize) == nil {
			s.trouble.Store(nil)
			s.troubled.Raise()
			s.config.Log.Info("the disk takes writes again")
			return
		}
	}
}

// recheckLog is for a log that is about to be opened again by the same member.
func (s *Store) recheckLog() error {
	if !s.logged { // what a failed attempt left holds no vote
		return os.RemoveAll(s.config.Dir)
	}
	if !HasLog(s.config.Dir) {
		return fmt.Errorf("the log in %s is %w: it has gone", s.config.Dir, ErrDamaged)
	}
	return CheckLog(s.config.Dir)
}
