package chaos

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/api"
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
	// Twofold is set if another node's daemon, the head's if it can be, is killed while the fault is held.
	Twofold bool `json:"twofold"`
	// The times are in seconds: since the run began; until it was undone; until
	// a write was acknowledged; and until the cluster was whole again.
	At       float64 `json:"at"`
	Held     float64 `json:"held"`
	Recovery float64 `json:"recovery"`
	Whole    float64 `json:"whole"`
}

// What describes the fault.
func (f Fault) What() string {
	if f.Twofold {
		return f.Kind + " + kill-daemon"
	}
	return f.Kind
}

// schedule yields faults without end, in rounds that have each kind once. It
// depends on nothing but the Config.
func (c *Config) schedule() iter.Seq2[kind, Fault] {
	return func(yield func(kind, Fault) bool) {
		round := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return len(c.Kinds) > 0 && !slices.Contains(c.Kinds, k.name) })
		for random := rand.New(rand.NewPCG(c.Seed, 0)); ; {
			for _, i := range random.Perm(len(round)) {
				k := round[i]
				fault := Fault{Kind: k.name, Aim: "node" + strconv.Itoa(random.IntN(c.Nodes))}
				if random.IntN(2) == 0 {
					fault.Aim = "head"
				}
				if k.undo != nil {
					// Some end within the lease, some in the pause, and some after the node is lost.
					fault.Held = []float64{0.05, 0.2, 0.8, 1.6}[random.IntN(4)] * c.NodeTimeout.Seconds()
					fault.Twofold = random.IntN(3) == 0 && k.name != freezeAll
				}
				if !yield(k, fault) {
					return
				}
			}
		}
	}
}

// strike injects a fault, undoes it, and waits until the cluster could take another.
func (r *run) strike(ctx context.Context, k kind, fault *Fault) error {
	var node clusterdir.Contact
	var err error
	if waitErr := until(ctx, "a head", func() bool {
		node, err = r.target.Find(ctx, fault.Aim)
		return err == nil
	}); waitErr != nil {
		return waitErr
	}
	began := time.Now()
	fault.Node, fault.At = node.Name, began.Sub(r.began).Seconds()
	if k.name == freezeNode {
		r.note(r.noteFrozen(node.Name, 1))
		defer func() { r.note(r.noteFrozen(node.Name, 0)) }()
	}
	if err := k.inject(ctx, r.target, node); err != nil {
		return err
	}
	// The probe writes through another node, as a client that was not hit would.
	others := r.target.othersThan(node.Name)
	via := others[len(others)-1]
	written := make(chan error, 1)
	go func() {
		err := until(ctx, "a write to succeed", func() bool { return r.write(ctx, via) == nil })
		fault.Recovery = time.Since(began).Seconds()
		written <- err
	}()
	held := time.Duration(fault.Held * float64(time.Second))
	if notify.Pause(ctx, held/2, nil); fault.Twofold {
		err = r.killAnother(ctx, node.Name, via)
	}
	if notify.Pause(ctx, held-time.Since(began), nil); k.undo != nil {
		err = cmp.Or(err, k.undo(context.WithoutCancel(ctx), r.target, node))
	}
	if err = cmp.Or(err, <-written); err == nil {
		err = r.awaitWhole(ctx)
	}
	fault.Whole = time.Since(began).Seconds()
	return err
}

// killAnother kills the daemon of the head that via knows, or if that is the node struck, via's own.
func (r *run) killAnother(ctx context.Context, struck, via string) error {
	if status, _ := ask(ctx, r.Dir, via, api.GetStatus, transport.None{}); status.Head != "" && status.Head != struck {
		via = status.Head
	}
	node, err := r.target.Find(ctx, via)
	if err == nil {
		err = r.target.Kill(ctx, node, Daemon)
	}
	if err != nil {
		return err
	}
	return until(ctx, "a new daemon on "+via, func() bool {
		next, err := r.Dir.Contact(via)
		return err == nil && next.Daemon != node.Daemon
	})
}

func (r *run) awaitWhole(ctx context.Context) error {
	return until(ctx, "the cluster to be whole", func() bool { return r.whole(ctx) })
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
