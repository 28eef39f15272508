package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/proc"
)

// heartbeatTimeout is how long a silent head goes unchallenged; an election
// follows within three times that.
const heartbeatTimeout = 250 * time.Millisecond

// consensus is a running Raft member.
type consensus struct {
	*raft.Raft
	machine *machine
	disk    *logStore
	log     *overlappedLog // the entries on disk, as Raft gets at them
	net     *raftNet
	ctx     context.Context
	stop    context.CancelFunc
	watched uint64 // the last term whose head got a watchHead; for Raft's main loop only
}

func raftConfig(s *Store) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(s.self)
	config.HeartbeatTimeout = s.dilated(heartbeatTimeout)
	config.ElectionTimeout = s.dilated(heartbeatTimeout)
	config.LeaderLeaseTimeout = s.dilated(heartbeatTimeout)
	config.CommitTimeout = time.Second // the feed tells followers of commits
	config.MaxAppendEntries = 32       // counted in entries, each up to maxEntrySize
	config.ShutdownOnRemove = false
	config.SnapshotThreshold = math.MaxUint64 // compact goes by bytes instead
	config.NoLegacyTelemetry = true
	config.Logger = raftLogger(s.config.Log)
	return config
}

func (s *Store) startRaft(founder bool, seed string) error {
	config := raftConfig(s)
	c := &consensus{machine: newMachine(s.Replica, s.fail)}
	c.ctx, c.stop = context.WithCancel(s.ctx)
	var err error
	if c.disk, err = openLogStore(s.config.Dir, config.Logger, func(why error) { s.standDown(c, why) }); err != nil {
		c.stop()
		return fmt.Errorf("open the log in %s: %w", s.config.Dir, err)
	}
	c.log = &overlappedLog{LogStore: c.disk, needsOthers: s.leadsOthers}
	c.net = newRaftNet(c.ctx, s.config.Endpoint, config.Logger, s.replicatesTo, c.log)
	if err = s.config.LogOpened(); err == nil {
		s.logged = true
		err = c.start(config, founder, seed)
	}
	if err != nil {
		c.stop()
		return errors.Join(fmt.Errorf("start from the log in %s: %w", s.config.Dir, err), c.net.Close(), c.disk.Close())
	}
	c.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if change, ok := o.Data.(raft.LeaderObservation); ok {
			s.leaderChanged(c, proc.MemberID(change.LeaderID))
		}
		return false
	}))
	s.raft.Store(c)
	c.net.open(c.CurrentTerm)
	go c.compact(s)
	if voters, _ := c.members(); slices.Equal(voters, []proc.MemberID{s.self}) {
		c.campaign(s.self) // with nobody to hear from, the timer is time wasted
	}
	return nil
}

func (c *consensus) start(config *raft.Config, founder bool, seed string) error {
	logs, err := raft.NewLogCache(64, c.log)
	if err == nil && founder {
		err = c.found(config, seed)
	}
	if err == nil {
		c.Raft, err = raft.NewRaft(config, c.machine, logs, c.disk, c.disk.snapshots, c.net)
	}
	return err
}

func (c *consensus) found(config *raft.Config, seed string) error {
	// A scratch store stands in for the term. Raft writes that before the first
	// entry, and after a crash between the two would never found the log.
	terms := raft.NewInmemStore()
	if exists, err := raft.HasExistingState(c.disk, terms, c.disk.snapshots); exists || err != nil {
		return err
	}
	alone := raft.Configuration{Servers: []raft.Server{{ID: config.LocalID, Address: c.net.LocalAddr()}}}
	if seed != "" {
		return c.plant(seed, alone)
	}
	return raft.BootstrapCluster(config, c.disk, terms, c.disk.snapshots, c.net, alone)
}

func (s *Store) stopRaft() error {
	c := s.raft.Swap(nil)
	if c == nil {
		return nil
	}
	c.stop()
	// Raft waits for its goroutines, which wait for the network.
	err := errors.Join(c.net.Close(), c.Shutdown().Error())
	_ = c.log.settle() // the disk has reported any failure
	return errors.Join(err, c.disk.Close())
}

// keepRaft runs Raft while the state says that this daemon keeps a log. The
// log stays on disk afterwards, since a member must never forget a vote.
func (s *Store) keepRaft() {
	rest, mended := firstRest, time.Time{}
	for s.ctx.Err() == nil {
		changed := s.NextChange()
		trouble, troubled := s.Trouble()
		switch wanted, c := s.keepsLog(), s.raft.Load(); {
		case trouble != "":
			if rest = min(2*rest, longestRest); time.Since(mended) > longestRest {
				rest = firstRest
			}
			s.convalesce(rest)
			if mended = time.Now(); s.logged && s.ctx.Err() == nil { // the state may be too old to know that it is needed
				s.resumeRaft()
			}
			continue
		case wanted && c == nil:
			s.resumeRaft()
		case c != nil && !wanted && s.Index() > 0 && s.dismissed(c.ctx):
			if err := s.stopRaft(); err != nil {
				s.noteTrouble(err)
			}
		}
		select {
		case request := <-s.founding:
			var err error
			if s.raft.Load() == nil {
				err = s.startRaft(true, request.seed)
			}
			request.done <- err
		case <-changed:
		case <-troubled:
		case <-s.ctx.Done():
		}
	}
}

// resumeRaft starts Raft in a daemon that can do without it.
func (s *Store) resumeRaft() {
	err := disk.Watch(disk.Patience, s.recheckLog, s.noteTrouble)
	if err == nil {
		err = disk.Watch(disk.Patience, func() error { return s.startRaft(s.config.Founder, s.config.Seed) }, s.noteTrouble)
	}
	if errors.Is(err, ErrDamaged) || errors.Is(err, fsm.ErrNewerFormat) {
		s.fail(err)
	} else if err != nil {
		s.noteTrouble(err)
	}
}

func (s *Store) keepsLog() bool {
	header := s.Header()
	return header.KeepsLog(s.self)
}

// dismissed asks the head, as the local state may be from before this daemon was chosen.
func (s *Store) dismissed(ctx context.Context) bool { return s.Sync(ctx) == nil && !s.keepsLog() }

func (c *consensus) members() (voters, standbys []proc.MemberID) {
	for _, server := range c.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, proc.MemberID(server.ID))
		} else {
			standbys = append(standbys, proc.MemberID(server.ID))
		}
	}
	return voters, standbys
}

func (s *Store) leadsOthers() bool {
	o := s.office.Load()
	if o == nil {
		return false
	}
	voters, _ := o.Members()
	return len(voters) > 1
}

// replicatesTo reports whether this daemon still leads that term, with member in its configuration.
func (s *Store) replicatesTo(member proc.MemberID, term uint64) bool {
	o := s.office.Load()
	if o == nil || o.Term != term {
		return false
	}
	voters, standbys := o.Members()
	return slices.Contains(voters, member) || slices.Contains(standbys, member)
}
