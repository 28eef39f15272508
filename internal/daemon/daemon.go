// Package daemon wires a node's store, gossip and head duties together, keeps
// its keeper in step with the state, and answers clients.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/head"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/internal/topology"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/store"
	"github.com/muster-hpc/muster/transport"
)

// Options is what a keeper tells each daemon that it starts.
type Options struct {
	Dir      clusterdir.Dir
	Settings clusterdir.Settings
	Name     string
	Aliases  []string
	Vpid     *proc.Vpid
	Slots    int
	CPUs     int
	Memory   int64
	GPUs     []string
	Deadline int64 // see fsm.NodeInfo
	// Listen is the address to listen on; if it is empty, Iface and Port say, if they are set.
	Listen    string
	Iface     string
	Port      int
	ReachedAt string   // the IP address at which the launcher reached this host, if known
	Shared    bool     // see fsm.NodeInfo
	Join      []string // daemons that the cluster directory may not list
	// Succeeds is an earlier member of this name that is known to be dead.
	Succeeds      proc.MemberID
	Keeper        uint64
	KeeperProcess child.Identity
	// Protocol is the keeper's transport.Version. It may be an older executable than its daemon.
	Protocol int
	Scratch  string // the keeper's
}

// Config describes a Daemon.
type Config struct {
	Options
	Network transport.Network
	Clock   keeper.Clock
	Link    *transport.Conn // to the keeper
	// Orphaned kills what the keeper started, after the keeper has died.
	Orphaned func()
	// Replaceable tells whether the executable on disk could take this daemon's place.
	Replaceable func(context.Context) error
	Version     string
	// Dilation slows the timers of the store and of gossip; see store.Config.
	Dilation int
	Log      *slog.Logger
}

// Daemon is the half of a node that holds state. It may be killed at any moment.
type Daemon struct {
	config   Config
	endpoint *transport.Endpoint
	gossip   *membership.Gossip
	store    *store.Store
	agent    *agent
	scribe   *scribe
	http     *http.Server
}

// Start opens the node's port and store, and publishes its contact.
func Start(config Config) (*Daemon, error) {
	secret, err := config.Dir.Secret()
	if err != nil {
		return nil, err
	}
	data := config.Dir.Node(config.Name)
	var newer error
	member, logDir, err := data.OpenLog(config.Settings.Epoch, func(dir string) bool {
		if !store.HasLog(dir) {
			return false
		}
		if err := store.CheckLog(dir); errors.Is(err, store.ErrDamaged) {
			config.Log.Error("this node's log is damaged; it returns as a new member, and refills from the others", "dir", dir, "error", err)
			return false
		} else if errors.Is(err, fsm.ErrNewerFormat) {
			newer = fmt.Errorf("%s: %w", dir, err)
		}
		return true // any other trouble shows when it is opened
	})
	if err = cmp.Or(err, newer); err != nil {
		return nil, err
	}
	d := &Daemon{config: config}
	config.applyCuts()
	book := &addressBook{dir: config.Dir, join: config.Join, self: config.Name}
	var addrs []string
	d.endpoint, addrs, err = book.listen(&config.Options, transport.Config{
		Network: config.Network, Secret: secret, Epoch: config.Settings.Epoch, Member: member, Resolve: book.resolve, Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	duties := &head.Head{Log: config.Log, Vanished: func() map[proc.MemberID]bool { return d.gossip.Vanished() }}
	metrics := newMetrics()
	tenancy := &tenancy{options: &d.config.Options, clock: config.Clock}
	d.store = store.New(store.Config{
		Endpoint: d.endpoint, Dir: logDir, Founder: member == config.Settings.Founder,
		Seed: config.Dir.SeedPath(config.Settings), LogOpened: func() error { return data.NoteLog(config.Settings.Epoch) },
		Committed: func(took time.Duration) { metrics.commit.Observe(took.Seconds()) },
		Peers:     book.peers, Dilation: config.Dilation, Log: config.Log,
		Vouch: tenancy.vouch,
		Lead: func(office *store.Office) {
			duties.Lead(office)
			d.oustAll(office.Context())
			d.scribe.serve(office)
		},
	})
	d.scribe = &scribe{options: &d.config.Options, store: d.store, tenancy: tenancy, log: config.Log}
	duties.Store, book.store, metrics.store = d.store, d.store, d.store
	d.gossip, err = membership.Start(membership.Config{Endpoint: d.endpoint, Secret: secret, Advertise: addrs[0], Expected: book.expected, Dilation: config.Dilation})
	if err != nil {
		return nil, errors.Join(err, d.endpoint.Close())
	}
	book.gossip = d.gossip
	custody := &custody{reader{d.store, config.Name, member}, d.endpoint, spool.Dir(data.Spool()), config.Log}
	d.agent = newAgent(&d.config, custody, metrics, fsm.NodeInfo{
		Name: config.Name, Aliases: config.Aliases, Member: member, Arch: MachineArch(), Version: config.Version, Slots: config.Slots, CPUs: config.CPUs,
		Memory: config.Memory, GPUs: config.GPUs, Deadline: config.Deadline, Scratch: config.Scratch, Shape: topology.Shape(),
		Addr: addrs[0], Others: addrs[1:], Shared: config.Shared, DataDir: string(data), PID: os.Getpid(), KeeperPID: config.KeeperProcess.PID, Keeper: config.Keeper,
	})
	duties.Register(&d.endpoint.Mux)
	d.serve(secret.Cluster(), custody)
	d.http = d.serveHTTP(secret, queries{custody.reader, secret.Cluster()}.all(), addrs)

	if err = d.store.Start(); err == nil {
		d.endpoint.Serve(d.store.Reached)
		err = cmp.Or(config.Dir.SaveWebCredentials(secret), d.agent.publish(config.Aliases))
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	config.Log.Info("listening", "node", config.Name, "addr", addrs[0])
	return d, nil
}

func (d *Daemon) serve(cluster string, custody *custody) {
	mux, reader := &d.endpoint.Mux, custody.reader
	custody.register(mux)
	results{reader}.register(mux)
	probe{reader, &d.config}.register(mux)
	queries{reader, cluster}.register(mux)
	keys{reader, newWatches(reader)}.register(mux)
	jobs{reader}.register(mux)
	streams := streams{reader, d.endpoint, d.config.Link, custody.spool, d.config.Dir}
	streams.register(mux)
	ranks{streams}.register(mux)
	lifecycle{reader, d.agent, d.gossip}.register(mux)
}

// Run works until the node has left or the daemon is to be restarted, which
// return nil, or until ctx ends or the daemon cannot go on.
func (d *Daemon) Run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var tasks sync.WaitGroup
	for _, task := range []func(context.Context) error{d.agent.renew, d.agent.order, d.agent.report, d.agent.awaitStop, d.agent.tellTrouble, d.agent.custody.tend} {
		tasks.Go(func() { stop(task(ctx)) })
	}
	tasks.Go(func() { d.agent.explainDelay(ctx) })
	select {
	case <-ctx.Done():
	case <-d.agent.restart:
		stop(errRestart)
	case <-d.store.Failed():
		stop(d.store.Err())
	case <-d.config.Link.Done():
		stop(d.config.Link.Err())
	}
	tasks.Wait()
	err := context.Cause(ctx)
	switch {
	case errors.Is(err, errLeft):
		d.agent.sayGoodbye(fsm.Left)
		err = nil
	case d.config.Link.Err() != nil:
		d.config.Orphaned()
		d.agent.sayGoodbye(fsm.Lost)
		err = errors.New("the keeper died; its processes have been killed")
	case errors.Is(err, errRestart):
		err = nil
	case errors.Is(err, store.ErrStuck):
		err = errors.Join(err, d.config.Dir.Node(d.config.Name).Renew(d.config.Settings.Epoch))
	}
	return errors.Join(err, d.close())
}

// A daemon whose disk hangs must exit all the same. Its last checkpoint has
// longer, as that may be large, and on a slow shared file system.
const (
	closeTimeout      = 2 * time.Second
	checkpointTimeout = 20 * time.Second
)

func (d *Daemon) close() error {
	return errors.Join(
		within(closeTimeout, "close the store", func() error {
			return errors.Join(d.http.Close(), d.endpoint.Close(), d.gossip.Close(), d.store.Close())
		}),
		within(checkpointTimeout, "finish the checkpoint", d.scribe.finish),
	)
}

func within(limit time.Duration, what string, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return fmt.Errorf("could not %s within %v", what, limit)
	}
}
