// Package boot starts and stops a cluster's nodes.
package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

const (
	// formTime is how long a cluster may go without another node joining.
	formTime = 30 * time.Second
	// startsAtOnce bounds the launchers that are working at one time.
	startsAtOnce = 64
	// introductions is how many others each daemon is told of.
	introductions = 8
	progressEvery = 2 * time.Second
)

var (
	errVotersGone = errors.New("the voters have not all come back with their logs")
	errNoQuorum   = errors.New("no quorum")
)

// Launched is a cluster that Up has started.
type Launched struct {
	Nodes  int
	dir    clusterdir.Dir
	launch uint64
}

// Down stops the cluster, unless a later launch has taken its directory over.
func (l Launched) Down(ctx context.Context) error {
	if launches := l.dir.Launches(); len(launches) > 0 && launches[0].Number > l.launch {
		return nil
	}
	_, err := Down(ctx, l.dir)
	return err
}

// Up starts a cluster, and returns once its nodes are up and the voters are in
// place. If that fails it stops what it started.
func Up(ctx context.Context, dir clusterdir.Dir, request Request) (Launched, error) {
	lock, err := dir.Lock(0)
	if errors.Is(err, clusterdir.ErrLocked) {
		return Launched{}, errRunning(dir)
	} else if err != nil {
		return Launched{}, err
	}
	defer lock.Close()
	launched, err := launchOnce(ctx, dir, request, false)
	if errors.Is(err, errVotersGone) { // as when their hosts' scratch has been cleared
		launched, err = launchOnce(ctx, dir, request, true)
	}
	return launched, err
}

func launchOnce(ctx context.Context, dir clusterdir.Dir, request Request, reseed bool) (Launched, error) {
	l, err := beginLaunch(ctx, dir, request, reseed)
	if err != nil {
		return Launched{}, err
	}
	ctx, l.abort = context.WithCancelCause(ctx)
	defer l.abort(nil)
	defer l.showLife(ctx)()
	names, err := l.form(ctx, cmp.Or(request.MinNodes, len(l.settings.Nodes)))
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		stopErr := halt(context.WithoutCancel(ctx), dir, l.settings.Launch, nil)
		l.dismiss()
		return Launched{}, errors.Join(err, stopErr)
	}
	return Launched{len(names), dir, l.settings.Launch}, nil
}

// showLife keeps other allocations off the directory until there is a head to do so.
func (l *launch) showLife(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for ok := true; ok; {
			ok = notify.Pause(ctx, l.settings.NodeTimeout/4, nil)
			_ = l.dir.Launch(l.settings.Launch).Starting(ok) // at worst the next launch waits longer
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}

func (l *launch) form(ctx context.Context, least int) ([]string, error) {
	contacts, err := l.startAll(ctx, l.settings.Nodes, least)
	if err != nil {
		return nil, errors.Join(err, l.restoreNodes())
	}
	var names []string
	logs := 0
	for _, contact := range contacts {
		if names = append(names, contact.Name); l.voters[contact.Name] == contact.Member {
			logs++
		}
	}
	if logs < len(l.voters) {
		return nil, errVotersGone
	}
	if err := l.introduce(ctx, contacts, contacts); err != nil {
		return nil, err
	}
	if err := l.found(ctx, contacts); err != nil {
		return nil, err
	}
	if err = awaitFormed(ctx, l.dir, api.UpQuery{Launch: l.settings.Launch, Names: names}); errors.Is(err, errNoQuorum) && len(l.voters) > 0 {
		return nil, errVotersGone // there were more than the beat knew of
	} else if err != nil {
		return nil, err
	}
	if l.settings.Launch > 1 || len(names) < l.settings.Expected {
		err = l.takeOver(ctx, contacts, names)
	}
	return names, err
}

// restoreNodes makes the directory remember the nodes that it had, as those asked for did not start.
func (l *launch) restoreNodes() error {
	if len(l.last.Nodes) == 0 || l.dir.StoppedLaunch() >= l.settings.Launch { // then it may be a later launch's
		return nil
	}
	s := l.last
	s.Launch, s.Epoch, s.Founder, s.Seed = l.settings.Launch, l.settings.Epoch, l.settings.Founder, l.settings.Seed
	s.FirstVpid = l.settings.FirstVpid
	return l.dir.SaveSettings(s)
}

// startAll starts nodes in parallel, and returns in order the contacts of those
// that started, unless that is fewer than least.
func (l *launch) startAll(ctx context.Context, plans []clusterdir.NodePlan, least int) ([]clusterdir.Contact, error) {
	type outcome struct {
		place   int
		contact clusterdir.Contact
		err     error
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	outcomes, turns := make(chan outcome), make(chan struct{}, startsAtOnce)
	for i, plan := range plans {
		go func() {
			turns <- struct{}{}
			contact, err := l.start(ctx, plan)
			<-turns
			outcomes <- outcome{i, contact, err}
		}()
	}
	contacts, failures := make([]clusterdir.Contact, len(plans)), map[string][]string{}
	started, failed := 0, 0
	for ticks := time.Tick(progressEvery); started+failed < len(plans); {
		select {
		case <-ticks:
			l.note(fmt.Sprintf("%d of %d nodes have started", started, len(plans)))
		case o := <-outcomes:
			if contacts[o.place] = o.contact; o.err == nil {
				started++
				continue
			}
			if ctx.Err() == nil {
				failures[o.err.Error()] = append(failures[o.err.Error()], plans[o.place].Name)
			}
			if failed++; len(plans)-failed < least {
				time.AfterFunc(time.Second, giveUp) // time for others that fail alike to be named too
			}
		}
	}
	if started < least {
		return nil, errors.New(describeFailures(failures) + adviseMinNodes(len(plans), least))
	} else if failed > 0 {
		l.note(fmt.Sprintf("%s; going on with %d of %d nodes", describeFailures(failures), started, len(plans)))
	}
	return slices.DeleteFunc(contacts, func(c clusterdir.Contact) bool { return c.Name == "" }), nil
}

func describeFailures(failures map[string][]string) string {
	var lines []string
	for cause, names := range failures {
		slices.Sort(names)
		lines = append(lines, alloc.FoldHostlist(names)+" did not start: "+cause)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func adviseMinNodes(planned, least int) string {
	switch {
	case planned == 1:
		return ""
	case least == planned:
		return "\nWith --min-nodes the cluster would start without some nodes."
	}
	return fmt.Sprintf("\nThat leaves fewer than the %d of --min-nodes.", least)
}

func (l *launch) reach(ctx context.Context, to clusterdir.Contact) (*transport.Conn, error) {
	link, err := connect.Dial(ctx, l.dialer, to)
	if err != nil {
		return nil, fmt.Errorf("%s started, but cannot be reached at %s (--iface chooses the network): %w", to.Name, strings.Join(to.Addrs(), " or "), err)
	}
	return link.Calls(formTime), nil
}

// tell calls a method on one daemon.
func tell[Request any](ctx context.Context, l *launch, to clusterdir.Contact, method transport.Method[Request, transport.None], request Request) error {
	conn, err := l.reach(ctx, to)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = method.Call(ctx, conn, request)
	return err
}

func tellAll[Request any](ctx context.Context, l *launch, all []clusterdir.Contact, method transport.Method[Request, transport.None], request Request) error {
	errs, turns := make([]error, len(all)), make(chan struct{}, startsAtOnce)
	var telling sync.WaitGroup
	for i, to := range all {
		turns <- struct{}{}
		telling.Go(func() {
			errs[i] = tell(ctx, l, to, method, request)
			<-turns
		})
	}
	telling.Wait()
	return cmp.Or(errs...)
}

// introduce tells the daemons that cannot read the directory where some others are.
func (l *launch) introduce(ctx context.Context, newcomers, known []clusterdir.Contact) error {
	apart := slices.DeleteFunc(slices.Clone(newcomers), func(c clusterdir.Contact) bool { return c.Shared })
	return tellAll(ctx, l, apart, api.Introduce, known[:min(len(known), introductions)])
}

// found has a daemon begin the log, if none has been chosen to in this epoch.
// The choice is saved first, so that no second one ever is, and so must not fall
// on a daemon that is out of reach.
func (l *launch) found(ctx context.Context, contacts []clusterdir.Contact) error {
	if l.settings.Founder != "" {
		return nil
	}
	i := slices.IndexFunc(contacts, func(c clusterdir.Contact) bool { return c.Shared || l.settings.Seed == "" })
	if i < 0 {
		return fmt.Errorf("none of these nodes sees %s, so they cannot resume from its checkpoint; it must be on a shared file system", l.dir)
	}
	conn, err := l.reach(ctx, contacts[i])
	if err != nil {
		return err
	}
	defer conn.Close()
	l.settings.Founder = contacts[i].Member
	if err = l.dir.SaveSettings(l.settings); err == nil {
		_, err = api.Found.Call(ctx, conn, transport.None{})
	}
	return err
}

// takeOver gives the work and the output of nodes that are no longer part of the cluster to those that are.
func (l *launch) takeOver(ctx context.Context, contacts []clusterdir.Contact, names []string) error {
	heirs := slices.DeleteFunc(slices.Clone(contacts), func(c clusterdir.Contact) bool { return !c.Shared })
	heirs = heirs[:min(len(heirs), 2)]
	if moved, err := passOnOutput(l.dir, l.settings.Epoch, names, heirs); err != nil {
		return err
	} else if moved {
		if err := tellAll(ctx, l, heirs, api.ClaimOutput, transport.None{}); err != nil {
			return err
		}
	}
	session, err := connect.Open(ctx, l.dir, "")
	if err != nil {
		return err
	}
	defer session.Close()
	_, err = session.Commit(ctx, &fsm.Retire{Launch: l.settings.Launch, Keep: names})
	return err
}

func awaitFormed(ctx context.Context, dir clusterdir.Dir, query api.UpQuery) error {
	missing, deadline := query.Names, time.Now().Add(formTime)
	for backoff := (notify.Backoff{Max: 50 * time.Millisecond}); time.Now().Before(deadline); {
		progress, err := askFormed(ctx, dir, query)
		if progress.Ready {
			return nil
		}
		if err == nil && len(progress.Missing) < len(missing) {
			missing, deadline = progress.Missing, time.Now().Add(formTime)
		}
		if !backoff.Pause(ctx, nil) {
			return ctx.Err()
		}
	}
	if len(missing) == len(query.Names) && len(missing) > 0 {
		return fmt.Errorf("%w after %v: the nodes cannot reach each other, or a majority of the voters and their data are not among them "+
			"and the directory was not shared by all; see the logs in %s, and if the voters are gone for good, use `muster recover`", errNoQuorum, formTime, dir.Path("nodes"))
	}
	return fmt.Errorf("the cluster did not form in %v (not up: %s); see the logs in %s", formTime, alloc.FoldHostlist(missing), dir.Path("nodes"))
}

func askFormed(ctx context.Context, dir clusterdir.Dir, query api.UpQuery) (api.UpProgress, error) {
	session, err := connect.Open(ctx, dir, "")
	if err != nil {
		return api.UpProgress{}, err
	}
	defer session.Close()
	return connect.Call(ctx, session, api.AwaitUp, query)
}
