package chaos

import (
	"cmp"
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

type action func(context.Context, Target, clusterdir.Contact) error

// kind is a way to break a node, and to mend it if it does not mend itself.
type kind struct {
	name         string
	inject, undo action
}

const (
	freezeNode = "freeze-node"
	freezeAll  = "freeze-all"
)

var kinds = []kind{
	{"kill-daemon", kill(Daemon), nil},
	{"kill-keeper", kill(Keeper), restart},
	{"kill-node", kill(WholeNode), restart},
	{"wipe-node", wipe, restart},
	{"freeze-daemon", freeze(Daemon), thaw},
	{freezeNode, freeze(WholeNode), thaw},
	{freezeAll, everywhere(freeze(Daemon)), everywhere(thaw)},
	{"partition", partition(BothWays), heal},
	{"partition-out", partition(Outward), heal},
	{"partition-in", partition(Inward), heal},
	{"cut-link", cutLink, heal},
	{"split", split, healAll},
	{"restart-all", restartAll, nil},
}

// Kinds names the kinds of fault.
func Kinds() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

func kill(victim Victim) action {
	return func(ctx context.Context, t Target, node clusterdir.Contact) error { return t.Kill(ctx, node, victim) }
}

func freeze(victim Victim) action {
	return func(ctx context.Context, t Target, node clusterdir.Contact) error { return t.Pause(ctx, node, victim) }
}

// thaw has no change of links to tell of, as a run has one fault at a time.
func thaw(_ context.Context, _ Target, node clusterdir.Contact) error {
	return signal(node, WholeNode, syscall.SIGCONT)
}

func everywhere(do action) action {
	return func(ctx context.Context, t Target, _ clusterdir.Contact) (err error) {
		for _, node := range t.Dir.Contacts() {
			err = cmp.Or(err, do(ctx, t, node))
		}
		return err
	}
}

func partition(direction Direction) action {
	return func(ctx context.Context, t Target, node clusterdir.Contact) error {
		return t.Partition(ctx, node, direction)
	}
}

// cutLink parts a node from the next alone, while the others reach both.
func cutLink(ctx context.Context, t Target, node clusterdir.Contact) error {
	return t.separate(ctx, node.Launch, []string{node.Name}, t.othersThan(node.Name)[:1], BothWays)
}

// split parts a node and the next from all the others.
func split(ctx context.Context, t Target, node clusterdir.Contact) error {
	others := t.othersThan(node.Name)
	return t.separate(ctx, node.Launch, []string{node.Name, others[0]}, others[1:], BothWays)
}

func heal(ctx context.Context, t Target, node clusterdir.Contact) error { return t.Heal(ctx, node) }

func healAll(ctx context.Context, t Target, node clusterdir.Contact) error {
	return t.setCuts(ctx, node.Launch, nil)
}

func wipe(ctx context.Context, t Target, node clusterdir.Contact) error {
	return cmp.Or(t.Kill(ctx, node, WholeNode), os.RemoveAll(string(t.Dir.Node(node.Name))))
}

// restart keeps trying, as the cluster may have no head, or the node a daemon that is still clearing up.
func restart(ctx context.Context, t Target, node clusterdir.Contact) (last error) {
	if err := until(ctx, node.Name+" to start again", func() bool {
		last = boot.Add(ctx, t.Dir, []alloc.Node{{Name: node.Name}}, boot.Request{})
		return last == nil
	}); err != nil {
		return errors.Join(err, last)
	}
	return nil
}

// restartAll freezes every node first, so that none sees another go.
func restartAll(ctx context.Context, t Target, node clusterdir.Contact) error {
	if err := cmp.Or(everywhere(freeze(WholeNode))(ctx, t, node), everywhere(kill(WholeNode))(ctx, t, node)); err != nil {
		return err
	}
	_, err := boot.Up(ctx, t.Dir, boot.Request{Transient: true, Note: func(string) {}})
	return err
}
