package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// ByHand completes the options of a node that its user started. It joins the
// directory's cluster, or the daemons that it names. Failing those it founds a
// cluster, or resumes the one that was stopped, from the voters' own logs.
func ByHand(ctx context.Context, o *daemon.Options, request Request) (err error) {
	secret, err := o.Dir.Secret()
	if len(o.Join) > 0 && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("joining needs the cluster's secret: use its directory, or copy the file \"secret\" from there into %s", o.Dir)
	}
	hadSecret := err == nil
	lock, err := o.Dir.Lock(formTime)
	if err != nil {
		return err
	}
	defer lock.Close()
	switch o.Settings, err = o.Dir.Settings(); {
	case err != nil:
		return err
	case len(o.Join) > 0 && !o.Dir.Launch(o.Settings.Launch).Visible():
		// The settings, if there are any, are an old invitation's, and the cluster is launched elsewhere.
		epoch := cmp.Or(epochAt(ctx, secret, o.Join), o.Settings.Epoch)
		o.Settings = clusterdir.Settings{Format: o.Settings.Format, Epoch: epoch, NodeTimeout: o.Settings.NodeTimeout}
		return nil
	case o.Settings.Launch > o.Dir.StoppedLaunch():
		return nil
	}
	o.Settings.Launch = max(o.Settings.Launch, o.Dir.StoppedLaunch()) + 1
	o.Settings.NodeTimeout = cmp.Or(request.NodeTimeout, o.Settings.NodeTimeout)
	o.Settings.Transient, o.Settings.Temporary, o.Settings.Expected = false, false, 0
	launch := o.Dir.Launch(o.Settings.Launch)
	if err := launch.Claim(); errors.Is(err, clusterdir.ErrClaimed) { // by a daemon on another host
		return awaitSettings(ctx, o, func(s clusterdir.Settings) bool { return s.Launch >= launch.Number })
	} else if err = cmp.Or(err, launch.Starting(false)); err != nil {
		return err
	}
	if o.Dir.Register(); hadSecret {
		return o.Dir.SaveSettings(o.Settings)
	}
	if o.Settings.Founder != "" {
		return fmt.Errorf("%s holds a cluster, but its file \"secret\" is missing", o.Dir)
	}
	if o.Settings.Founder, err = o.Dir.Node(o.Name).Member(o.Settings.Epoch); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(o.Listen)
	o.Settings.Loopback = host != "" && net.ParseIP(host).IsLoopback()
	return o.Dir.Create(o.Settings)
}

// epochAt asks the daemons at some addresses for their epoch, and returns 0 if none answers.
func epochAt(ctx context.Context, secret transport.Secret, addrs []string) uint64 {
	dialer := transport.NewDialer(transport.TCP{}, secret, 0)
	link, errs := transport.DialFirst(ctx, len(addrs), func(ctx context.Context, i int) (link transport.Link, err error) {
		link.Conn, link.Welcome, err = dialer.Dial(ctx, addrs[i], "", transport.Calls)
		return link, err
	})
	if errs == nil {
		_ = link.Close()
	}
	return link.Welcome.Epoch
}

func awaitSettings(ctx context.Context, o *daemon.Options, ready func(clusterdir.Settings) bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, startTime+o.Settings.NodeTimeout)
	defer cancel()
	for backoff := (notify.Backoff{Max: 200 * time.Millisecond}); backoff.Pause(ctx, nil); {
		_, noSecret := o.Dir.Secret()
		if o.Settings, err = o.Dir.Settings(); err != nil || noSecret == nil && ready(o.Settings) {
			return err
		}
	}
	return fmt.Errorf("the first node has not set up %s; it must be on a shared file system, or hold a copy of the cluster's file \"secret\"", o.Dir)
}

// AsPeer completes the options of one of the daemons that were started on every
// node of an allocation at once, on the same port. The first node does what a
// launcher would, and returns a function to call once its daemon is listening.
func AsPeer(ctx context.Context, o *daemon.Options, request Request, place int) (started func(), err error) {
	nodes := request.Allocation.Nodes
	if o.Slots == 0 {
		o.Slots, o.CPUs = nodes[place].Slots, cmp.Or(o.CPUs, nodes[place].CPUs)
	}
	var peers []string
	for i, n := range nodes[:min(len(nodes), introductions)] {
		if i != place {
			peers = append(peers, net.JoinHostPort(n.Name, strconv.Itoa(o.Port)))
		}
	}
	// The step tells this start from an earlier one on the same nodes that was killed.
	token := string(request.Allocation.Scheduler) + " " + os.Getenv("SLURM_JOB_ID") + "." + os.Getenv("SLURM_STEP_ID")
	started = func() {}
	if settings, err := o.Dir.Settings(); err == nil && settings.Allocation != token && Running(ctx, o.Dir) {
		// The cluster is another allocation's, or this one's from an earlier step, and these nodes join it.
		if settings, err = o.Dir.Settings(); settings.Allocation != token && settings.Launch > 0 {
			o.Settings, o.Vpid, o.ReachedAt = settings, nil, reachedAt()
			return started, err
		}
	}
	if place == 0 {
		started, err = leadPeers(ctx, o, request, token, peers)
	} else {
		err = awaitSettings(ctx, o, func(s clusterdir.Settings) bool {
			return s.Launch == 0 || s.Launch > o.Dir.StoppedLaunch() && s.Allocation == token
		})
	}
	o.Vpid = new(proc.Vpid(o.Settings.FirstVpid + place))
	if o.ReachedAt = reachedAt(); o.Port != 0 && o.Settings.Launch == 0 { // a shared directory lists them already
		o.Join = peers
	}
	return started, err
}

func leadPeers(ctx context.Context, o *daemon.Options, request Request, token string, peers []string) (started func(), err error) {
	lock, err := o.Dir.Lock(formTime)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	secret, noSecret := o.Dir.Secret()
	if o.Settings, err = o.Dir.Settings(); err != nil || o.Settings.Allocation == token && Running(ctx, o.Dir) {
		return func() {}, err // only this node is being restarted
	}
	// With nothing but a copy of the secret, this node may have been wiped, and must not found a second history.
	if noSecret == nil && o.Settings.Launch == 0 {
		if founded, err := foundedElsewhere(ctx, secret, peers); founded || err != nil {
			return func() {}, err
		}
	}
	l, err := beginLaunch(ctx, o.Dir, request, false)
	if err != nil {
		return nil, err
	}
	if l.settings.Allocation = token; l.settings.Founder == "" {
		if l.settings.Founder, err = o.Dir.Node(o.Name).Member(l.settings.Epoch); err != nil {
			return nil, err
		}
	}
	o.Settings = l.settings
	if err := cmp.Or(o.Dir.SaveSettings(l.settings), o.Dir.Launch(l.settings.Launch).Starting(false)); err != nil {
		return nil, err
	}
	return func() {
		names := alloc.Names(request.Allocation.Nodes)
		err := awaitFormed(ctx, o.Dir, api.UpQuery{Launch: l.settings.Launch, Names: names})
		if takeErr := l.takeOver(ctx, o.Dir.Contacts(), names); ctx.Err() == nil && cmp.Or(err, takeErr) != nil {
			l.note(cmp.Or(err, takeErr).Error())
		}
	}, nil
}

// foundedElsewhere reports whether any of the peers has state. All must answer for it to say no.
func foundedElsewhere(ctx context.Context, secret transport.Secret, peers []string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	dialer := transport.NewDialer(transport.TCP{}, secret, 0)
	statuses, errs := make([]api.Status, len(peers)), make([]error, len(peers))
	var asking sync.WaitGroup
	for i, addr := range peers {
		asking.Go(func() {
			for backoff := (notify.Backoff{Max: 200 * time.Millisecond}); ; {
				if statuses[i], errs[i] = statusAt(ctx, dialer, addr); statuses[i].HasLog || statuses[i].Index > 0 {
					cancel()
				}
				if errs[i] == nil || !backoff.Pause(ctx, nil) {
					return
				}
			}
		})
	}
	asking.Wait()
	if slices.ContainsFunc(statuses, func(s api.Status) bool { return s.HasLog || s.Index > 0 }) {
		return true, nil
	}
	if err := cmp.Or(errs...); err != nil {
		return false, fmt.Errorf("cannot tell whether the cluster is new, as not all of its first nodes answer: %w", err)
	}
	return false, nil
}

func statusAt(ctx context.Context, dialer *transport.Dialer, addr string) (api.Status, error) {
	raw, _, err := dialer.Dial(ctx, addr, "", transport.Calls)
	if err != nil {
		return api.Status{}, err
	}
	conn := transport.NewConn(raw, nil, 0)
	defer conn.Close()
	return api.GetStatus.Call(ctx, conn, transport.None{})
}
