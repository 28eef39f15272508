package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/store"
	"github.com/muster-hpc/muster/transport"
)

const (
	// clockSkew is the most that a file server's clock is taken to differ from this host's.
	clockSkew = 5 * time.Minute
	probed    = 16
)

// ErrRunning means that the directory's cluster is up already.
var ErrRunning = errors.New("a cluster is already running")

func errRunning(dir clusterdir.Dir) error {
	return fmt.Errorf("%w in %s; stop it with `muster down`, or use another --dir", ErrRunning, dir)
}

// Running reports whether any node of the directory's cluster is known to be alive.
func Running(ctx context.Context, dir clusterdir.Dir) bool {
	secret, err := dir.Secret()
	if err != nil {
		return false
	}
	contacts := dir.Contacts()
	if slices.ContainsFunc(contacts, func(c clusterdir.Contact) bool { return c.Keeper.Alive() }) {
		return true
	}
	contacts = slices.DeleteFunc(contacts, func(c clusterdir.Contact) bool { return c.Keeper.Local() }) // dead, or on their way out
	dialer := transport.NewDialer(transport.TCP{}, secret, 0)
	link, errs := transport.DialFirst(ctx, min(len(contacts), probed), func(ctx context.Context, i int) (transport.Link, error) {
		return connect.Dial(ctx, dialer, contacts[i*len(contacts)/min(len(contacts), probed)])
	})
	if errs == nil {
		_ = link.Close()
	}
	return errs == nil
}

// awaitVacancy returns once the last launch is provably over, or has shown no
// life for its node timeout. Its nodes may be alive but out of this host's reach.
func (l *launch) awaitVacancy(ctx context.Context, last clusterdir.Launch, timeout time.Duration) error {
	dir := l.dir
	if Running(ctx, dir) {
		return errRunning(dir)
	}
	elsewhere := slices.ContainsFunc(dir.Contacts(), func(c clusterdir.Contact) bool { return !c.Keeper.Local() })
	sign := last.LastSign()
	silent := func() bool { return last.LastSign().Equal(sign) }
	if time.Since(sign) > timeout+clockSkew {
		l.silent = silent
		return nil
	}
	if dir.StoppedLaunch() >= last.Number || !elsewhere && !last.MayBeStarting() {
		return nil
	}
	l.note(fmt.Sprintf("the cluster's last nodes do not answer; watching for %v that they have really gone", timeout))
	for end := time.Now().Add(timeout); time.Now().Before(end); {
		if !notify.Pause(ctx, timeout/30, nil) {
			return ctx.Err()
		}
		if !silent() && dir.StoppedLaunch() < last.Number {
			return errRunning(dir)
		}
	}
	l.silent = silent
	return nil
}

// outlastHeads returns once no head of an earlier launch, all of which have been
// marked as stopped, can acknowledge anything.
func (l *launch) outlastHeads(ctx context.Context) error {
	lapsed, began := l.silent != nil && l.silent(), time.Now()
	for _, tenure := range l.dir.Tenures() {
		left := func() time.Duration { return tenure.Outstanding(l.last.NodeTimeout) - time.Since(began) }
		if !lapsed && left() > 0 {
			l.note(fmt.Sprintf("the last head may still be running; waiting up to %v for it to stop", left().Round(time.Second)))
		}
		for backoff := (notify.Backoff{Max: 100 * time.Millisecond}); !lapsed && left() > 0; {
			if !backoff.Pause(ctx, nil) {
				return ctx.Err()
			}
		}
		tenure.End()
	}
	return nil
}

// beginLaunch claims the directory for a new launch and saves its settings. The
// caller holds the directory's lock, which may exclude only this host.
func beginLaunch(ctx context.Context, dir clusterdir.Dir, request Request, reseed bool) (*launch, error) {
	l := &launch{dir: dir, note: request.Note, recovery: request.recovery}
	number := dir.StoppedLaunch()
	settings, err := dir.Settings()
	if launches := dir.Launches(); err == nil && len(launches) > 0 {
		number = max(number, launches[0].Number)
		if err = l.awaitVacancy(ctx, launches[0], settings.NodeTimeout); err == nil {
			settings, err = dir.Settings()
		}
	}
	if err != nil {
		return nil, err
	}
	l.last = settings
	_, err = dir.Secret()
	fresh := errors.Is(err, fs.ErrNotExist)
	if fresh && settings.Founder != "" {
		return nil, fmt.Errorf("%s holds a cluster, but its file \"secret\" is missing", dir)
	} else if err = request.apply(ctx, &settings); err != nil {
		return nil, err
	}
	settings.Launch = max(number, settings.Launch) + 1
	if err := dir.Launch(settings.Launch).Claim(); errors.Is(err, clusterdir.ErrClaimed) {
		return nil, errRunning(dir)
	} else if err != nil {
		return nil, err
	}
	if l.settings = settings; fresh {
		err = dir.Create(settings)
	} else {
		err = l.resume(ctx, reseed)
	}
	if err != nil {
		return nil, err
	}
	if !settings.Temporary {
		dir.Register()
	}
	return l, l.open()
}

// resume continues from the voters' own logs if it can, which lose nothing, and else from the checkpoint.
func (l *launch) resume(ctx context.Context, reseed bool) error {
	secret, err := l.dir.Secret()
	if err = cmp.Or(err, l.dir.MarkStopped(l.settings.Launch-1)); err != nil { // which stops an owner that was only cut off
		return err
	}
	planned := func(name string) bool { return l.settings.Place(name) >= 0 }
	for _, contact := range l.dir.Contacts() {
		if contact.Dead() && !planned(contact.Name) {
			_ = node.CleanUp(node.Owner(secret, contact.Name)) // what remains harms no job
		}
		if !contact.Keeper.Local() || contact.Dead() && !planned(contact.Name) {
			_ = l.dir.RemoveContact(contact.Name) // a leftover names an earlier launch
		}
	}
	_, beat := l.dir.LastCheckpoint(l.settings.Epoch)
	l.numberNewNodes(beat.NextVpid)
	forgetOusted(&l.settings)
	returning := 0
	for name := range beat.Voters {
		if planned(name) {
			returning++
		}
	}
	switch {
	case l.recovery == nil && !beat.Whole:
	// A majority is not enough: as nodes left, the voters may have changed since the beat.
	case returning > 0 && returning == len(beat.Voters) && !reseed && l.recovery == nil:
		l.voters = beat.Voters
	default:
		if err := l.reseed(ctx); err != nil {
			return fmt.Errorf("resume: %w", err)
		}
	}
	if err = l.dir.SaveSettings(l.settings); err == nil && l.settings.Epoch > l.last.Epoch {
		_ = os.Remove(l.dir.RescuedFile(l.last.Epoch)) // there is seldom one, and no later epoch reads it
	}
	return err
}

// numberNewNodes has the nodes that are new follow all earlier ones, in the order of their list.
func (l *launch) numberNewNodes(next int) {
	known := map[string]bool{}
	for _, plan := range l.last.Nodes {
		known[plan.Name] = true
	}
	if next == 0 { // no head could tell
		next = l.last.FirstVpid + len(l.last.Nodes)
	}
	if first := slices.IndexFunc(l.settings.Nodes, func(p clusterdir.NodePlan) bool { return !known[p.Name] }); first >= 0 {
		l.settings.FirstVpid = max(next-first, 0)
	}
}

// reseed begins a new epoch. Any log that this host can read adds what the checkpoint lacks.
func (l *launch) reseed(ctx context.Context) error {
	if err := l.outlastHeads(ctx); err != nil {
		return err
	}
	checkpoint, beat := l.dir.LastCheckpoint(l.settings.Epoch)
	var found heritage
	if l.recovery != nil {
		found = l.recovery.heritage
	}
	if err := found.gather(l.dir, l.settings.Epoch, checkpoint, l.note); err != nil {
		return err
	}
	if found.damage != nil && l.recovery == nil {
		return fmt.Errorf("%w. Start the cluster on its last nodes, or go on without the rest with `muster recover`", found.damage)
	}
	when := time.Unix(0, found.state.Time).Format(time.DateTime)
	switch {
	case l.recovery != nil:
		l.note(fmt.Sprintf("recovering from %s, which ends with entry %d of %s", found.source, found.state.Index, when))
	case found.source == fromCheckpoint:
		l.note("resuming from the checkpoint of " + when)
	default:
		l.note(fmt.Sprintf("resuming from the checkpoint and %s, of %s", found.source, when))
	}
	if l.recovery != nil {
		oust(found.state, &l.settings)
	}
	launch := l.dir.Launch(l.settings.Launch)
	seed := launch.CheckpointFile(0)
	if err := store.Reseed(found.state, seed); err != nil {
		return err
	}
	for known := range found.state.Nodes() {
		l.settings.FirstVpid = int(known.Vpid) + 1
	}
	l.settings.Epoch++
	l.settings.Founder = ""
	l.settings.Seed, _ = filepath.Rel(string(l.dir), seed) // both are absolute
	// Until a head replaces it, the seed is the new epoch's checkpoint.
	return launch.SaveBeat(clusterdir.Beat{Epoch: l.settings.Epoch, Time: beat.Time, NextVpid: l.settings.FirstVpid, Whole: true})
}

// passOnOutput moves the task output of nodes that are not among the staying to
// the heirs, by links, and reports whether there was any.
func passOnOutput(dir clusterdir.Dir, epoch uint64, staying []string, heirs []clusterdir.Contact) (moved bool, _ error) {
	entries, _ := os.ReadDir(dir.Path("nodes"))
	for _, entry := range entries {
		if _, running := dir.Contact(entry.Name()); len(heirs) == 0 || slices.Contains(staying, entry.Name()) || running == nil {
			continue
		}
		dir.Node(entry.Name()).DropOldLog(epoch)
		from := spool.Dir(dir.Node(entry.Name()).Spool())
		var passed []string
		for _, file := range from.Files() {
			if file.Job != 0 {
				continue
			}
			for _, heir := range heirs {
				if err := linkIfLonger(from, spool.Dir(dir.Node(heir.Name).Spool()), file.Segment); err != nil {
					return moved, fmt.Errorf("keep the output of %s: %w", entry.Name(), err)
				}
			}
			passed = append(passed, file.Path)
		}
		for i := 0; len(passed) > 0 && i < len(heirs); i++ {
			if err := disk.SyncDir(dir.Node(heirs[i].Name).Spool()); err != nil {
				return moved, err
			}
		}
		for _, path := range passed {
			_ = os.Remove(path) // else it is passed on again next time
			moved = true
		}
	}
	return moved, nil
}

// linkIfLonger leaves the heir the longer of two copies, mended from the other, which is about to go.
func linkIfLonger(from, to spool.Dir, id fsm.SegmentID) error {
	if err := os.MkdirAll(string(to), 0o700); err != nil {
		return err
	}
	if to.Size(id) >= from.Size(id) {
		return to.Mend(id, from)
	}
	if err := from.Mend(id, to); err != nil {
		return err
	}
	_ = os.Remove(to.SegmentFile(id)) // a shorter copy, if there is one
	return disk.LinkOrCopy(from.SegmentFile(id), to.SegmentFile(id))
}
