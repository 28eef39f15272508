package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/transport"
)

// edit opens the running launch of a directory, for a change to its nodes.
func edit(ctx context.Context, dir clusterdir.Dir, change func(context.Context, *launch, *connect.Session, []api.Node) error) error {
	session, err := connect.Open(ctx, dir, "")
	if err != nil {
		return err
	}
	defer session.Close()
	nodes, err := connect.Call(ctx, session, api.Nodes, transport.None{})
	if err != nil {
		return err
	}
	if nodes[0].Stale {
		return fault.NoQuorum.Errorf("no quorum, so nodes cannot be added, removed or restarted; " +
			"`muster down` and `muster up` start them all again, and `muster recover` goes on without voters that are gone for good")
	}
	lock, err := dir.Lock(formTime)
	if err != nil {
		return err
	}
	defer lock.Close()
	l := &launch{dir: dir, note: func(string) {}}
	if l.settings, err = dir.Settings(); err != nil {
		return err
	}
	ctx, l.abort = context.WithCancelCause(ctx)
	defer l.abort(nil)
	if err = l.open(); err == nil {
		err = change(ctx, l, session, nodes)
	}
	return err
}

func present(n api.Node) bool { return n.State != fsm.Lost.String() && n.State != fsm.Left.String() }

// Add starts more nodes for a running cluster, by default as its others were started.
// In a cluster that is on loopback, any name is another node on this host.
func Add(ctx context.Context, dir clusterdir.Dir, hosts []alloc.Node, request Request) error {
	return edit(ctx, dir, func(ctx context.Context, l *launch, session *connect.Session, nodes []api.Node) error {
		if l.settings.Launch == 0 {
			return errors.New("this directory holds only a copy of the secret; add nodes from the one that the cluster was started in")
		}
		if l.settings.Loopback && request.Launcher != "" {
			return errors.New("this cluster listens only on loopback, so --launcher cannot add other hosts; start it with --iface")
		}
		before := l.settings
		before.Nodes = slices.Clone(before.Nodes)
		var plans []clusterdir.NodePlan
		for _, host := range hosts {
			p, err := l.planFor(ctx, host, request.Launcher, nodes)
			if err != nil {
				return err
			}
			if contact, err := dir.Contact(host.Name); err == nil && !contact.Keeper.Local() {
				_ = dir.RemoveContact(host.Name) // it must not be taken for the new daemon's
			}
			request.override(&p)
			plans = append(plans, p)
			l.settings.Nodes = append(slices.DeleteFunc(l.settings.Nodes, func(old clusterdir.NodePlan) bool { return old.Name == p.Name }), p)
		}
		known := dir.Contacts()
		if err := dir.SaveSettings(l.settings); err != nil {
			return err
		}
		contacts, err := l.startAll(ctx, plans, len(plans))
		if err == nil {
			err = l.introduce(ctx, contacts, known)
		}
		for _, contact := range contacts {
			// Until it has joined, its dead self would pass for it.
			if i := slices.IndexFunc(nodes, func(n api.Node) bool { return n.Name == contact.Name && present(n) }); i >= 0 && err == nil {
				_, err = awaitNewDaemon(ctx, session, nodes[i])
			}
		}
		if err == nil {
			names := slices.Compact(slices.Sorted(slices.Values(upNames(nodes, alloc.Names(hosts)...))))
			err = awaitFormed(ctx, dir, api.UpQuery{Launch: l.settings.Launch, Names: names})
		}
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err) // before nodes stop for being told to
			l.recall(context.WithoutCancel(ctx), plans)
			return errors.Join(err, dir.SaveSettings(before))
		}
		return nil
	})
}

// recall stops the nodes of an addition that failed. Those started by ssh have no launcher left to signal.
func (l *launch) recall(ctx context.Context, plans []clusterdir.NodePlan) {
	var stopping sync.WaitGroup
	for _, p := range plans {
		if contact, err := l.dir.Contact(p.Name); err == nil {
			stopping.Go(func() { _ = stopNode(ctx, l.dir, l.secret, l.dialer, contact, api.Leave) }) // the first error matters more
		}
	}
	stopping.Wait()
	l.dismiss()
}

// planFor keeps the plan that a returning node had, and sizes a new local one like the others.
func (l *launch) planFor(ctx context.Context, host alloc.Node, launcher string, nodes []api.Node) (clusterdir.NodePlan, error) {
	last, _ := l.dir.Contact(host.Name) // with none, nothing proves it dead
	if !last.Dead() && slices.ContainsFunc(nodes, func(n api.Node) bool { return n.Name == host.Name && present(n) }) {
		return clusterdir.NodePlan{}, fmt.Errorf("%s is in the cluster already; if it has died, add it once `muster nodes` shows it as lost", host.Name)
	}
	var old clusterdir.NodePlan
	if i := l.settings.Place(host.Name); i >= 0 {
		old = l.settings.Nodes[i]
	}
	if old.Name != "" && host.Slots == 0 {
		if launcher != "" {
			old.Launcher, old.Here = launcher, plan(alloc.Node{Name: old.Name, User: old.User, Port: old.SSHPort}, launcher).Here
		}
		return old, nil
	}
	old.Launcher = cmp.Or(launcher, old.Launcher)
	p := plan(host, l.launcherOf(old))
	p.Launcher = old.Launcher
	if l.settings.Loopback {
		if p.Here = true; host.Slots == 0 && len(l.settings.Nodes) > 0 {
			p.Slots, p.CPUs = l.settings.Nodes[0].Slots, l.settings.Nodes[0].CPUs
		}
	}
	p.Deadline = Deadline(ctx)
	return p, clusterdir.CheckName(p.Name)
}

func upNames(nodes []api.Node, more ...string) []string {
	for _, n := range nodes {
		if n.State == "up" || n.State == "draining" {
			more = append(more, n.Name)
		}
	}
	return more
}

// Remove takes a node out of a running cluster for good. Its work goes
// elsewhere, and the output that it holds is copied first.
func Remove(ctx context.Context, dir clusterdir.Dir, name string) error {
	return edit(ctx, dir, func(ctx context.Context, l *launch, session *connect.Session, nodes []api.Node) error {
		target, err := fsm.Resolve(name, nodes, func(n api.Node) (string, []string) { return n.Name, n.Aliases })
		if err != nil {
			return err
		}
		staying := upNames(slices.DeleteFunc(slices.Clone(nodes), func(n api.Node) bool { return n.Name == target.Name }))
		if len(staying) == 0 {
			return fmt.Errorf("%s is the only node that is up; use `muster down`", target.Name)
		}
		if present(target) {
			if err := l.evict(ctx, session, target); err != nil {
				return err
			}
		}
		if l.settings.Launch > 0 {
			l.settings.Nodes = slices.DeleteFunc(l.settings.Nodes, func(p clusterdir.NodePlan) bool { return p.Name == target.Name })
			err = dir.SaveSettings(l.settings)
		}
		// Until the voters are in place again, removing another could cost the quorum.
		return cmp.Or(err, awaitFormed(ctx, dir, api.UpQuery{Names: staying, Without: target.Name}))
	})
}

func (l *launch) evict(ctx context.Context, session *connect.Session, target api.Node) error {
	_, err := session.Commit(ctx, &fsm.Drain{Node: target.Vpid, Drainage: fsm.Evicting})
	for empty := false; err == nil && !empty; {
		empty, err = connect.Call(ctx, session, api.AwaitEmpty, target.Vpid)
	}
	if err != nil {
		return err
	}
	contact, err := l.dir.Contact(target.Name)
	if err != nil {
		contact = clusterdir.Contact{Name: target.Name, Addr: target.Addr}
	}
	return stopNode(ctx, l.dir, l.secret, l.dialer, contact, api.Leave)
}
