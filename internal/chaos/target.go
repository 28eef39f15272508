// Package chaos breaks a local cluster on purpose, and audits what it then did.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

// Target is a cluster whose nodes are all on this host's loopback. Signals go
// only to processes whose identity, start time included, is in its directory.
type Target struct{ Dir clusterdir.Dir }

// Open refuses a cluster that is not local.
func Open(dir clusterdir.Dir) (Target, error) {
	settings, err := dir.Settings()
	contacts := dir.Contacts()
	switch {
	case err != nil:
	case len(contacts) == 0:
		err = fmt.Errorf("%w is running in %s", connect.ErrNoCluster, dir)
	case !settings.Loopback || slices.ContainsFunc(contacts, func(c clusterdir.Contact) bool { return !c.Keeper.Local() }):
		err = errors.New("faults are injected only into a cluster on this host's loopback, as from `muster up --local`")
	}
	return Target{dir}, err
}

// Find returns the named node, or for "head" the one that leads.
func (t Target) Find(ctx context.Context, name string) (clusterdir.Contact, error) {
	if name == "head" {
		status, err := ask(ctx, t.Dir, "", api.GetStatus, transport.None{})
		if name = status.Head; err != nil || name == "" {
			return clusterdir.Contact{}, cmp.Or(err, errors.New("there is no head at present; name a node"))
		}
	}
	return fsm.Resolve(name, t.Dir.Contacts(), func(c clusterdir.Contact) (string, []string) { return c.Name, c.Aliases })
}

// FindStruck is Find for undoing a fault. A head that is frozen or cut off is soon
// replaced, so "head" then means the node that has the fault.
func (t Target) FindStruck(ctx context.Context, name string, struck func(Target, clusterdir.Contact) bool) (clusterdir.Contact, error) {
	nodes := slices.DeleteFunc(t.Dir.Contacts(), func(node clusterdir.Contact) bool { return name != "head" || !struck(t, node) })
	switch len(nodes) {
	case 0:
		return t.Find(ctx, name)
	case 1:
		return nodes[0], nil
	}
	return clusterdir.Contact{}, fmt.Errorf("both %s and %s have that fault; name one", nodes[0].Name, nodes[1].Name)
}

// Paused reports whether a node's daemon is frozen.
func (Target) Paused(node clusterdir.Contact) bool { return node.Daemon.Stopped() }

// Partitioned reports whether a node is cut off from all the others, at least one way.
func (t Target) Partitioned(node clusterdir.Contact) bool {
	cuts := t.Dir.Cuts(node.Launch)
	return len(cuts) > 0 && !slices.ContainsFunc(t.othersThan(node.Name), func(other string) bool {
		return !slices.Contains(cuts, clusterdir.Cut{From: node.Name, To: other}) && !slices.Contains(cuts, clusterdir.Cut{From: other, To: node.Name})
	})
}

func ask[Request, Reply any](ctx context.Context, dir clusterdir.Dir, via string, method transport.Method[Request, Reply], request Request) (reply Reply, _ error) {
	session, err := connect.Open(ctx, dir, via)
	if err != nil {
		return reply, err
	}
	defer session.Close()
	return connect.Call(ctx, session, method, request)
}

// Victim is which of a node's processes are struck.
type Victim uint8

// The victims.
const (
	Daemon Victim = iota + 1
	Keeper
	WholeNode
)

func (v Victim) of(node clusterdir.Contact) []child.Identity {
	return map[Victim][]child.Identity{Daemon: {node.Daemon}, Keeper: {node.Keeper}, WholeNode: {node.Daemon, node.Keeper}}[v]
}

// Kill returns once the processes are dead.
func (t Target) Kill(ctx context.Context, node clusterdir.Contact, victim Victim) error {
	doomed := victim.of(node)
	if victim == WholeNode { // or it would start another daemon, and the daemon would say goodbye
		_ = node.Keeper.Signal(syscall.SIGSTOP)
		if latest, err := t.Dir.Contact(node.Name); err == nil {
			doomed[0] = latest.Daemon
		}
	}
	killed := false
	for _, process := range doomed {
		killed = process.Signal(syscall.SIGKILL) == nil || killed
	}
	if !killed {
		return notRunning(node)
	}
	return until(ctx, "the processes to die", func() bool { return !slices.ContainsFunc(doomed, child.Identity.Alive) })
}

func notRunning(node clusterdir.Contact) error { return fmt.Errorf("%s is not running", node.Name) }

func signal(node clusterdir.Contact, victim Victim, sig syscall.Signal) (err error) {
	for _, process := range victim.of(node) {
		err = cmp.Or(err, process.Signal(sig))
	}
	if errors.Is(err, syscall.ESRCH) {
		return notRunning(node)
	}
	return err
}

// Pause freezes a node's processes, but not its work. A keeper that goes on pauses that when the lease ends.
func (t Target) Pause(ctx context.Context, node clusterdir.Contact, victim Victim) error {
	if err := signal(node, victim, syscall.SIGSTOP); err != nil {
		return err
	}
	return until(ctx, "the daemon to stop", func() bool { return t.Paused(node) || !node.Daemon.Alive() })
}

// Resume undoes Pause, and tells the daemon of the links that were cut or healed meanwhile.
func (t Target) Resume(ctx context.Context, node clusterdir.Contact) error {
	if err := signal(node, WholeNode, syscall.SIGCONT); err != nil {
		return err
	}
	return t.tellCuts(ctx, node)
}

// Direction is which links a partition breaks.
type Direction uint8

// The directions.
const (
	Outward  Direction = 1 << iota // the node cannot reach the others
	Inward                         // they cannot reach it
	BothWays = Outward | Inward
)

// Partition cuts a node off from all the others. Clients still reach it.
func (t Target) Partition(ctx context.Context, node clusterdir.Contact, direction Direction) error {
	return t.separate(ctx, node.Launch, []string{node.Name}, t.othersThan(node.Name), direction)
}

// othersThan names the other nodes, from the next on.
func (t Target) othersThan(name string) []string {
	names := t.Dir.ContactNames()
	i := slices.Index(names, name)
	return slices.Concat(names[i+1:], names[:max(i, 0)])
}

func (t Target) separate(ctx context.Context, launch uint64, inside, outside []string, direction Direction) error {
	cuts := t.Dir.Cuts(launch)
	for _, in := range inside {
		for _, out := range outside {
			if direction&Outward != 0 {
				cuts = append(cuts, clusterdir.Cut{From: in, To: out})
			}
			if direction&Inward != 0 {
				cuts = append(cuts, clusterdir.Cut{From: out, To: in})
			}
		}
	}
	return t.setCuts(ctx, launch, cuts)
}

// Heal mends a node's links.
func (t Target) Heal(ctx context.Context, node clusterdir.Contact) error {
	return t.setCuts(ctx, node.Launch, slices.DeleteFunc(t.Dir.Cuts(node.Launch), func(c clusterdir.Cut) bool { return c.From == node.Name || c.To == node.Name }))
}

func (t Target) setCuts(ctx context.Context, launch uint64, cuts []clusterdir.Cut) error {
	if err := t.Dir.SaveCuts(launch, cuts); err != nil {
		return err
	}
	// A daemon reads the file when it starts, and is told again when it is resumed.
	contacts := slices.DeleteFunc(t.Dir.Contacts(), func(c clusterdir.Contact) bool { return !c.Daemon.Alive() || t.Paused(c) })
	errs := make([]error, len(contacts))
	var telling sync.WaitGroup
	for i, contact := range contacts {
		telling.Go(func() { errs[i] = t.tellCuts(ctx, contact) })
	}
	telling.Wait()
	return cmp.Or(errs...)
}

func (t Target) tellCuts(ctx context.Context, node clusterdir.Contact) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if _, err := ask(ctx, t.Dir, node.Name, api.ApplyCuts, transport.None{}); err != nil {
		return fmt.Errorf("%s has not taken the change to its links; try again: %w", node.Name, err)
	}
	return nil
}

// patience bounds each wait for the cluster.
const patience = time.Minute

func until(ctx context.Context, what string, holds func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("waited %v for %s", patience, what))
	defer cancel()
	for backoff := (notify.Backoff{Max: 50 * time.Millisecond}); !holds(); {
		if !backoff.Pause(ctx, nil) {
			return context.Cause(ctx)
		}
	}
	return nil
}
