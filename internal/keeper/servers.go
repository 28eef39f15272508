package keeper

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/transport"
)

// serverLife is how many jobs a server takes before it is replaced, as libpmix leaks a little with each.
const serverLife = 500

// servers keeps a PMIx server running for each libpmix that a job has used.
type servers struct {
	config   *Config
	lease    *lease
	surveyor pmix.Surveyor
	hardware hardware
	running  sync.WaitGroup

	mu        sync.Mutex
	byLibrary map[string]*server
}

// server is a PMIx server's process, and the parts that it serves.
type server struct {
	config  *Config
	process child.Process
	conn    *transport.Conn

	// These are guarded by the lock of servers.
	users, served int
	spoiled       bool // a rank has died in mid-conversation

	mu       sync.Mutex
	parts    map[fsm.RunID]*part
	meetings map[string]*series

	registry sync.Mutex // held while jobs are registered and deregistered
	known    map[fsm.RunID]*acquaintance
}

// acquire returns a server for a part, which must release it.
func (ss *servers) acquire(ctx context.Context, library string) (*server, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.byLibrary[library]
	if s == nil || s.conn.Err() != nil {
		var err error
		if s, err = ss.start(ctx, library); err != nil {
			return nil, fmt.Errorf("%s: %w", library, err)
		}
		ss.byLibrary[library] = s
	}
	s.users++
	s.served++
	return s, nil
}

func (ss *servers) release(s *server, spoiled bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.users--
	if s.spoiled = s.spoiled || spoiled; s.users == 0 && (s.spoiled || s.served >= serverLife) {
		_ = s.conn.Close()
	}
}

// close is called when no part is left.
func (ss *servers) close() {
	ss.mu.Lock()
	for _, s := range ss.byLibrary {
		_ = s.conn.Close()
	}
	ss.mu.Unlock()
	ss.running.Wait()
}

func (ss *servers) start(ctx context.Context, library string) (*server, error) {
	s := &server{config: ss.config, parts: map[fsm.RunID]*part{}, meetings: map[string]*series{}, known: map[fsm.RunID]*acquaintance{}}
	dir, err := os.MkdirTemp(ss.config.Scratch, "pmix")
	if err != nil {
		return nil, err
	}
	link, err := s.startProcess(ctx, ss.lease)
	if err != nil {
		_ = os.Remove(dir)
		return nil, err
	}
	s.conn = transport.NewConn(link, s.mux(), 0)
	ss.running.Go(func() {
		<-s.conn.Done()
		s.process.Terminate(0)
		<-s.process.Gone()
		_ = disk.RemoveTree(dir) // or it goes with the node's scratch
	})
	if _, err = pmix.Start.Call(ctx, s.conn, pmix.Options{Library: library, Node: ss.config.Name, Dir: dir, Token: ss.config.PMIxToken}); err != nil {
		_ = s.conn.Close()
		return nil, err
	}
	return s, nil
}

// startProcess starts the server as a job's process, so that it never outlives the keeper.
func (s *server) startProcess(ctx context.Context, l *lease) (net.Conn, error) {
	var files descriptors
	defer files.closeChildEnds()
	defer files.closeOwnEnds()
	files.null()
	socket := files.socket()
	if files.err != nil {
		return nil, files.err
	}
	link, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	// The other stores map shared memory, which costs more to set up than it saves, and differs between versions.
	env := overlay(slices.DeleteFunc(slices.Clone(s.config.Env), launcherVariables.match), "PMIX_MCA_gds=hash")
	s.process, err = spawn(ctx, l, child.Spec{Argv: s.config.PMIxServer, Env: env, Files: []uintptr{files.child[0], 2, 2, files.child[1]}})
	if err != nil {
		_ = link.Close()
	}
	return link, err
}
