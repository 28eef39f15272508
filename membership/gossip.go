// Package membership finds a cluster's daemons by gossip and chooses the
// voters among them. Gossip is only evidence: a starved node looks dead to it,
// so nothing but the head's committed verdict makes a node lost.
package membership

import (
	"context"
	"crypto/rand"
	"io"
	"log"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	rejoinInterval = 5 * time.Second
	rejoinBatch    = 3
	// A join trades the whole list of members, so for each so many a node waits one interval more.
	rejoinMembers = 100
	peerSample    = 16
)

// Config describes one daemon's part in the gossip.
type Config struct {
	Endpoint *transport.Endpoint
	Secret   transport.Secret
	// Advertise is the IP address and port at which peers reach the endpoint.
	Advertise string
	// Expected lists addresses where daemons should be.
	Expected func() []string
	// Dilation, if above 1, slows every timer by that factor.
	Dilation int
}

// Gossip is a daemon's view of which others are alive, and where.
type Gossip struct {
	config Config
	list   *memberlist.Memberlist
	table  table
	stop   context.CancelFunc
	nudged notify.Signal
}

// Start joins the gossip, in the background.
func Start(config Config) (*Gossip, error) {
	c, rejoinEvery := memberlist.DefaultLANConfig(), rejoinInterval
	for _, timer := range []*time.Duration{&c.ProbeInterval, &c.ProbeTimeout, &c.GossipInterval, &c.PushPullInterval, &rejoinEvery} {
		*timer *= time.Duration(max(config.Dilation, 1))
	}
	return start(config, c, rejoinEvery)
}

func start(config Config, c *memberlist.Config, rejoinEvery time.Duration) (*Gossip, error) {
	g := &Gossip{config: config}
	g.table.self, g.table.alive, g.table.vanished = config.Endpoint.Member(), map[proc.MemberID][]process{}, map[proc.MemberID]bool{}
	wire, err := newWire(config.Endpoint, config.Advertise)
	if err != nil {
		return nil, err
	}
	// A name per process: memberlist refuses a known name at a new address.
	c.Name = rand.Text()
	c.Transport = wire
	c.SecretKey = config.Secret.GossipKey()
	c.Label = config.Secret.Cluster()
	c.Delegate, c.Events = &g.table, &g.table
	c.EnableCompression = false // its tables cost more memory than an idle daemon has
	c.Logger = log.New(io.Discard, "", 0)
	if g.list, err = memberlist.Create(c); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	go g.rejoin(ctx, rejoinEvery)
	return g, nil
}

// Close stops gossiping. Departures are announced through the log instead,
// since memberlist cannot tell its listeners leaving from dying.
func (g *Gossip) Close() error {
	g.stop()
	return g.list.Shutdown()
}

// rejoin contacts expected daemons that gossip lacks. That is how a daemon
// first joins, and how a long partition heals: memberlist forgets the dead.
func (g *Gossip) rejoin(ctx context.Context, interval time.Duration) {
	backoff := notify.Backoff{Max: interval}
	for ctx.Err() == nil {
		nudged := g.nudged.Next()
		known := g.table.addrs()
		missing := slices.DeleteFunc(g.config.Expected(), func(addr string) bool { return known[addr] })
		mathrand.Shuffle(len(missing), func(i, j int) { missing[i], missing[j] = missing[j], missing[i] })
		for _, addr := range missing[:min(len(missing), rejoinBatch)] {
			if n, _ := g.list.Join([]string{addr}); n > 0 {
				backoff.Saturate()
				break
			}
		}
		backoff.Pause(ctx, nudged)
		notify.Pause(ctx, interval*time.Duration(g.list.NumMembers()/rejoinMembers), nudged)
	}
}

// Nudge says that more daemons are expected than were.
func (g *Gossip) Nudge() { g.nudged.Raise() }

// Peers returns some of the other members that seem alive, in random order.
func (g *Gossip) Peers() (members []proc.MemberID) {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	for member := range g.table.alive {
		if member != g.table.self {
			members = append(members, member)
		}
		if len(members) == peerSample {
			break
		}
	}
	return members
}

// Addrs returns where a member seems to be alive.
func (g *Gossip) Addrs(member proc.MemberID) (addrs []string) {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	for _, p := range g.table.alive[member] {
		addrs = append(addrs, p.addr)
	}
	return addrs
}

// Vanished returns the members that gossip has seen and now takes for dead.
func (g *Gossip) Vanished() map[proc.MemberID]bool {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	return maps.Clone(g.table.vanished)
}

// process is one run of a member's daemon.
type process struct{ name, addr string }

// table is our own copy of the live nodes. memberlist's callbacks run under
// its lock and are handed live pointers, so they only copy.
type table struct {
	self proc.MemberID

	mu       sync.Mutex
	alive    map[proc.MemberID][]process
	vanished map[proc.MemberID]bool
}

func (t *table) addrs() map[string]bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	addrs := make(map[string]bool, len(t.alive))
	for _, processes := range t.alive {
		for _, p := range processes {
			addrs[p.addr] = true
		}
	}
	return addrs
}

// others returns a node's member, and that member's processes without the node.
func (t *table) others(node *memberlist.Node) (proc.MemberID, []process) {
	member := proc.MemberID(node.Meta)
	return member, slices.DeleteFunc(t.alive[member], func(p process) bool { return p.name == node.Name })
}

func (t *table) NotifyJoin(node *memberlist.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	member, others := t.others(node)
	t.alive[member] = append(others, process{node.Name, node.Address()})
	delete(t.vanished, member)
}

func (t *table) NotifyUpdate(node *memberlist.Node) { t.NotifyJoin(node) }

func (t *table) NotifyLeave(node *memberlist.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	member, others := t.others(node)
	if t.alive[member] = others; len(others) == 0 {
		delete(t.alive, member)
		t.vanished[member] = true
	}
}

func (t *table) NodeMeta(int) []byte           { return []byte(t.self) }
func (*table) NotifyMsg([]byte)                {}
func (*table) GetBroadcasts(_, _ int) [][]byte { return nil }
func (*table) LocalState(bool) []byte          { return nil }
func (*table) MergeRemoteState([]byte, bool)   {}
