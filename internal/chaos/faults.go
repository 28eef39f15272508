package chaos

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

// Fault is one step of a schedule, and how the cluster took it.
type Fault struct {
	Kind string `json:"kind"`
	// Aim is "head" or a node, as the seed chose, and Node the one that this was.
	Aim  string `json:"aim"`
	Node string `json:"node"`
	// The times are in seconds: since the run began; until it was undone; until
	// a write was acknowledged; and until the cluster was whole again.
	At       float64 `json:"at"`
	Held     float64 `json:"held"`
	Recovery float64 `json:"recovery"`
	Whole    float64 `json:"whole"`
}

type action func(context.Context, Target, clusterdir.Contact) error

// kind is a way to break a node, and to mend it if it does not mend itself.
type kind struct {
	name         string
	inject, undo action
}

func kill(victim Victim) action {
	return func(ctx context.Context, t Target, node clusterdir.Contact) error { return t.Kill(ctx, node, victim) }
}

func partition(direction Direction) action {
	return func(ctx context.Context, t Target, node clusterdir.Contact) error {
		return t.Partition(ctx, node, direction)
	}
}

func heal(ctx context.Context, t Target, node clusterdir.Contact) error { return t.Heal(ctx, node) }

var kinds = []kind{
	{"kill daemon", kill(Daemon), nil},
	{"kill daemon", kill(Daemon), nil}, // twice, as it is the quickest and the commonest
	{"kill keeper", kill(Keeper), restart},
	{"kill node", kill(WholeNode), restart},
	{"wipe node", wipe, restart},
	{
		"freeze daemon",
		func(_ context.Context, t Target, node clusterdir.Contact) error { return t.Pause(node) },
		func(_ context.Context, t Target, node clusterdir.Contact) error { return t.Resume(node) },
	},
	{"partition", partition(BothWays), heal},
	{"partition outward", partition(Outward), heal},
	{"partition inward", partition(Inward), heal},
	{"restart all", restartAll, nil},
}

func wipe(ctx context.Context, t Target, node clusterdir.Contact) error {
	return cmp.Or(t.Kill(ctx, node, WholeNode), os.RemoveAll(string(t.Dir.Node(node.Name))))
}

// restart keeps trying, as the cluster refuses a node that it still takes to be up.
func restart(ctx context.Context, t Target, node clusterdir.Contact) (last error) {
	if err := until(ctx, node.Name+" to start again", func() bool {
		last = boot.Add(ctx, t.Dir, []alloc.Node{{Name: node.Name}}, boot.Request{})
		return last == nil
	}); err != nil {
		return errors.Join(err, last)
	}
	return nil
}

func restartAll(ctx context.Context, t Target, _ clusterdir.Contact) error {
	for _, node := range t.Dir.Contacts() {
		if err := t.Kill(ctx, node, WholeNode); err != nil {
			return err
		}
	}
	_, err := boot.Up(ctx, t.Dir, boot.Request{Note: func(string) {}})
	return err
}

// draw takes the same numbers for every fault, so the schedule depends on the seed alone.
func draw(random *rand.Rand, nodes int, nodeTimeout time.Duration) (kind, Fault) {
	k := kinds[random.IntN(len(kinds))]
	aim := "node" + strconv.Itoa(random.IntN(nodes))
	if random.IntN(2) == 0 {
		aim = "head"
	}
	// Some end within the lease, some in the pause, and some after the node is lost.
	held := []float64{0.05, 0.2, 0.8, 1.3}[random.IntN(4)] * nodeTimeout.Seconds()
	if k.undo == nil {
		held = 0
	}
	return k, Fault{Kind: k.name, Aim: aim, Held: held}
}

// strike injects a fault, undoes it, and waits until the cluster could take another.
func (r *run) strike(ctx context.Context, k kind, fault *Fault) error {
	node, err := r.target.Find(ctx, fault.Aim)
	if err != nil {
		return err
	}
	began := time.Now()
	fault.Node, fault.At = node.Name, began.Sub(r.began).Seconds()
	if err := k.inject(ctx, r.target, node); err != nil {
		return err
	}
	// The probe writes through another node, as a client that was not hit would.
	via := "node0"
	if node.Name == via {
		via = "node1"
	}
	written := make(chan error, 1)
	go func() {
		err := until(ctx, "a write to succeed", func() bool { return r.write(ctx, via) == nil })
		fault.Recovery = time.Since(began).Seconds()
		written <- err
	}()
	if notify.Pause(ctx, time.Duration(fault.Held*float64(time.Second)), nil); k.undo != nil {
		err = k.undo(ctx, r.target, node)
	}
	if err = cmp.Or(err, <-written); err == nil {
		err = until(ctx, "the cluster to be whole", func() bool { return r.whole(ctx) })
	}
	fault.Whole = time.Since(began).Seconds()
	return err
}

// whole reports whether every node is up and in touch, with the voters and the copies of output in place.
func (r *run) whole(ctx context.Context) bool {
	for _, name := range r.names {
		status, err := ask(ctx, r.target.Dir, name, api.GetStatus, transport.None{})
		if err != nil || status.Stale || status.NodesUp < len(r.names) || status.Tolerates < 1 {
			return false
		}
	}
	digest, err := ask(ctx, r.target.Dir, "", api.Digest, false)
	return err == nil && digest.Exposed == 0
}
