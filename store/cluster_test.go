package store

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster is real Stores on loopback, joined by links that a test can cut.
// A busy machine may hold an election at any time, so tests ask who is head.
type cluster struct {
	t      *testing.T
	ctx    context.Context
	secret transport.Secret
	ids    []proc.MemberID
	dirs   map[proc.MemberID]string

	mu      sync.Mutex
	running map[proc.MemberID]*Store
	addrs   map[proc.MemberID]string // the last known, even of the dead
	cuts    map[[2]proc.MemberID]bool
	links   []*link
}

// newCluster starts the voters, then the standbys, then daemons outside Raft.
func newCluster(t *testing.T, voters, standbys, others int) *cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	c := &cluster{
		t: t, ctx: ctx, secret: transport.NewSecret(), dirs: map[proc.MemberID]string{},
		running: map[proc.MemberID]*Store{}, addrs: map[proc.MemberID]string{}, cuts: map[[2]proc.MemberID]bool{},
	}
	var ops []fsm.Op
	for i := range voters + standbys + others {
		id := proc.MemberID(fmt.Sprint("m", i))
		c.ids, c.dirs[id] = append(c.ids, id), t.TempDir()
		ops = append(ops, &fsm.Join{Info: fsm.NodeInfo{Name: string(id), Member: id}})
	}
	t.Cleanup(func() { c.stop(c.ids...) })
	c.start(c.ids[0])
	ops = append(ops, &fsm.SetVoters{Voters: c.ids[:voters], Standbys: c.ids[voters : voters+standbys]})
	must(c.store(c.ids[0]).ProposeAll(ctx, ops))
	c.start(c.ids[1:]...)
	for i := 1; i < voters+standbys; i++ {
		c.eventually("a member joins Raft", func() bool {
			o, id := c.office(), c.ids[i]
			return o.AddStandby(id) == nil && o.AwaitLog(o.ctx, id) == nil && (i >= voters || o.Promote(id) == nil)
		})
	}
	return c
}

func (c *cluster) start(ids ...proc.MemberID) {
	log := slog.New(slog.DiscardHandler)
	for _, id := range ids {
		endpoint := must(transport.Listen(transport.Config{
			Network: network{cluster: c, from: id}, Listen: "127.0.0.1:0", Secret: c.secret, Epoch: 1, Member: id, Resolve: c.resolve, Log: log,
		}))
		s := New(Config{
			Endpoint: endpoint, Dir: c.dirs[id], Founder: id == c.ids[0], Log: log,
			LogOpened: func() error { return nil }, Peers: func() []proc.MemberID { return c.ids }, Lead: func(*Office) {},
		})
		c.mu.Lock()
		c.running[id], c.addrs[id] = s, endpoint.Addr()
		c.mu.Unlock()
		must(0, s.Start())
		endpoint.Serve(s.Index)
	}
}

// stop looks to the others like the death of a process.
func (c *cluster) stop(ids ...proc.MemberID) {
	for _, id := range ids {
		c.mu.Lock()
		s := c.running[id]
		delete(c.running, id)
		c.mu.Unlock()
		if s != nil {
			_ = s.config.Endpoint.Close()
			if err := s.Close(); err != nil {
				c.t.Errorf("close %s: %v", id, err)
			}
		}
	}
}

func (c *cluster) resolve(id proc.MemberID) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return []string{string(id) + "/" + c.addrs[id]}
}

func (c *cluster) store(id proc.MemberID) *Store {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.running[id]
}

func (c *cluster) except(ids ...proc.MemberID) []proc.MemberID {
	return slices.DeleteFunc(slices.Clone(c.ids), func(id proc.MemberID) bool { return slices.Contains(ids, id) })
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	for backoff := (notify.Backoff{Max: 10 * time.Millisecond}); !holds(); {
		if !backoff.Pause(c.ctx, nil) {
			c.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// office waits for a head, other than those named, that has a quorum.
func (c *cluster) office(not ...proc.MemberID) (office *Office) {
	c.t.Helper()
	c.eventually("there is a head", func() bool {
		return slices.ContainsFunc(c.except(not...), func(id proc.MemberID) bool {
			s := c.store(id)
			if s == nil {
				return false
			}
			var err error
			if office, err = s.Office(c.ctx); err == nil {
				_, err = office.Confirm(c.ctx)
			}
			return err == nil
		})
	})
	return office
}

func (c *cluster) head() proc.MemberID { return c.office().store.self }

// soon returns a context for a call that is expected not to succeed.
func (c *cluster) soon() context.Context {
	ctx, cancel := context.WithTimeout(c.ctx, 200*time.Millisecond)
	c.t.Cleanup(cancel)
	return ctx
}

func putOp(key, value string) *fsm.Put {
	return &fsm.Put{Target: fsm.Target{Key: key}, Value: proc.ValueOf(value)}
}

// once encodes op as the only request of a client.
func once(client uint64, op fsm.Op) []fsm.Command {
	command, chunks := fsm.Encode(op, client)
	command.Request.Client = client
	return append(chunks, command)
}

func (c *cluster) put(via proc.MemberID, key, value string) {
	c.t.Helper()
	if _, err := c.store(via).Propose(c.ctx, putOp(key, value)); err != nil {
		c.t.Fatalf("put %s through %s: %v", key, via, err)
	}
}

// local returns a key's value in the daemon's own copy.
func local(r *Replica, key string) (value string) {
	r.View(func(state *fsm.State) {
		item, _ := state.Get(fsm.Scope{}, key)
		value = string(item.Value.Data)
	})
	return value
}

// want makes a linearizable read through each daemon.
func (c *cluster) want(key, value string, via ...proc.MemberID) {
	c.t.Helper()
	for _, id := range via {
		if err := c.store(id).Sync(c.ctx); err != nil {
			c.t.Fatalf("read through %s: %v", id, err)
		}
		if got := local(c.store(id).Replica, key); got != value {
			c.t.Fatalf("%s has %s = %.20q, want %.20q", id, key, got, value)
		}
	}
}

// arrives waits for a value to reach each daemon with no reader asking for it.
func (c *cluster) arrives(key, value string, at ...proc.MemberID) {
	c.t.Helper()
	for _, id := range at {
		c.eventually(fmt.Sprintf("%s has %s", id, key), func() bool { return local(c.store(id).Replica, key) == value })
	}
}

func saved(state *fsm.State) []byte {
	var snapshot bytes.Buffer
	must(0, state.Save(&snapshot))
	return snapshot.Bytes()
}

// cut silently drops all traffic between the two sides.
func (c *cluster) cut(side, other []proc.MemberID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range side {
		for _, b := range other {
			c.cuts[[2]proc.MemberID{a, b}], c.cuts[[2]proc.MemberID{b, a}] = true, true
		}
	}
}

func (c *cluster) isolate(ids ...proc.MemberID) { c.cut(ids, c.except(ids...)) }

// reset closes the connections that cross a cut.
func (c *cluster) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.links {
		if c.cuts[l.ends] {
			_ = l.Close()
		}
	}
}

// heal undoes the cuts. A connection that has lost bytes to one cannot go on.
func (c *cluster) heal() {
	c.reset()
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.cuts)
}

// network dials the addresses that cluster.resolve makes. It refuses for the
// dead itself, since their ports may have gone to someone else.
type network struct {
	transport.TCP
	cluster *cluster
	from    proc.MemberID
}

func (n network) Dial(ctx context.Context, addr string) (net.Conn, error) {
	to, port, _ := strings.Cut(addr, "/")
	c := n.cluster
	l := &link{cluster: c, ends: [2]proc.MemberID{n.from, proc.MemberID(to)}}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.cuts[l.ends]:
		return nil, syscall.EHOSTUNREACH
	case c.running[l.ends[1]] == nil || c.addrs[l.ends[1]] != port:
		return nil, syscall.ECONNREFUSED
	}
	var err error
	if l.Conn, err = n.TCP.Dial(ctx, port); err != nil {
		return nil, err
	}
	c.links = append(c.links, l)
	return l, nil
}

// link is the dialling end of a connection.
type link struct {
	net.Conn
	cluster *cluster
	ends    [2]proc.MemberID
}

func (l *link) isCut() bool {
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	return l.cluster.cuts[l.ends]
}

func (l *link) Read(p []byte) (int, error) {
	for {
		n, err := l.Conn.Read(p)
		if !l.isCut() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (l *link) Write(p []byte) (int, error) {
	if l.isCut() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}
