package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/store"
)

const checkpointEvery = 250 * time.Millisecond

// scribe is the head's duty to the cluster directory: a checkpoint from which
// the cluster can resume on other hosts, and a heartbeat that says it need not.
// Results are committed only after their output is on disk, so the checkpoint
// is never ahead of that.
type scribe struct {
	options *Options
	store   *store.Store
	tenancy *tenancy
	log     *slog.Logger
	writing sync.Mutex // held for a term, and so until its last entries are written
}

// resumable reports whether another launch could take the cluster over from the directory that this node sees.
func (o *Options) resumable() bool { return o.Shared && !o.Settings.Temporary }

// launch allows for a log that is still in the launch before this daemon's.
func (s *scribe) launch() clusterdir.Launch {
	return s.options.Dir.Launch(max(s.store.Header().Launch, s.options.Settings.Launch))
}

func (s *scribe) serve(office *store.Office) {
	if !s.options.resumable() {
		return
	}
	endTenure := s.tenancy.hold(office, s.launch().Number)
	s.writing.Lock()
	defer s.writing.Unlock()
	defer endTenure() // a successor waits for that, and so finds the last entries
	checkpoint := &store.Checkpoint{Replica: s.store.Replica}
	defer checkpoint.Close()
	var last clusterdir.Beat
	var complained bool
	for leading := true; leading; {
		leading = notify.Pause(office.Context(), checkpointEvery, nil)
		header := s.store.Header()
		launch := s.launch()
		if path := launch.CheckpointFile(office.Term); path != checkpoint.Path {
			checkpoint.Path, last = path, clusterdir.Beat{}
		}
		err := checkpoint.Update()
		beat := s.beat(err == nil)
		if changed := beat.Whole != last.Whole || beat.NextVpid != last.NextVpid || !maps.Equal(beat.Voters, last.Voters); changed || !leading || beat.Time.Sub(last.Time) > header.NodeTimeout/4 {
			if err = cmp.Or(err, launch.SaveBeat(beat)); err == nil && changed {
				s.options.Dir.DropCheckpointsBefore(launch, office.Term)
			}
			last = beat
		}
		if err != nil && !complained {
			s.log.Warn("cannot write the checkpoint, so the cluster cannot resume on other hosts", "error", err)
		}
		complained = err != nil
	}
}

func (s *scribe) beat(current bool) clusterdir.Beat {
	beat := clusterdir.Beat{Epoch: s.options.Settings.Epoch, Time: time.Now(), Voters: map[string]proc.MemberID{}, Whole: current}
	s.store.View(func(state *fsm.State) {
		for node := range state.Nodes() {
			if slices.Contains(state.Voters, node.Member) {
				beat.Voters[node.Name] = node.Member
			}
			beat.NextVpid = int(node.Vpid) + 1
			beat.Whole = beat.Whole && (node.Shared || !node.State.Present())
		}
	})
	return beat
}

// finish waits for the last entries of a term that has ended to be written.
func (s *scribe) finish() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return nil
}

// claimOutput tells the log of the whole copies that this node has and is not
// known to: its own from before it became a new member, or others' given to it.
func (c *custody) claimOutput(ctx context.Context) error {
	sizes := map[fsm.SegmentID]int64{}
	for _, file := range c.spool.Files() {
		if file.Job == 0 {
			sizes[file.Segment] = c.spool.Size(file.Segment)
		}
	}
	var claims []fsm.Op
	c.store.View(func(state *fsm.State) {
		for id, size := range sizes {
			if segment, ok := state.Segment(id); ok && size >= segment.Size && !slices.Contains(segment.Holders, c.member) {
				claims = append(claims, &fsm.Hold{Segment: id, Member: c.member, Size: size})
			}
		}
	})
	_, err := c.store.ProposeAll(ctx, claims)
	return err
}
