package keeper

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// mux answers what a PMIx server asks on behalf of ranks.
func (s *server) mux() *transport.Mux {
	mux := new(transport.Mux)
	itself := func(id fsm.RankID) fsm.RankID { return id }
	asker := func(q pmix.NameQuery) fsm.RankID { return q.By }
	forRank(s, mux, pmix.Connected, itself, func(r *rank, _ fsm.RankID) ([]pmix.Peer, error) { return r.connect(), nil })
	forRank(s, mux, pmix.Finalized, itself, func(r *rank, _ fsm.RankID) (transport.None, error) {
		r.Finalize()
		return transport.None{}, nil
	})
	forRank(s, mux, pmix.Abort, func(a pmix.Aborting) fsm.RankID { return a.By }, func(r *rank, a pmix.Aborting) (transport.None, error) {
		r.Abort(a.Code)
		<-r.part.stopping.Done() // the answer lets the rank exit, which its peers would take for a failure of their own
		return transport.None{}, nil
	})
	forRank(s, mux, pmix.Publish, func(p pmix.Publication) fsm.RankID { return p.By }, func(r *rank, p pmix.Publication) (transport.None, error) {
		return transport.None{}, r.publish(p)
	})
	forRank(s, mux, pmix.Lookup, asker, func(r *rank, q pmix.NameQuery) (pmix.Publication, error) { return r.lookup(q) })
	forRank(s, mux, pmix.Unpublish, asker, func(r *rank, q pmix.NameQuery) (transport.None, error) {
		return transport.None{}, r.unpublish(r.part.id, q.Name)
	})
	forRank(s, mux, pmix.Spawn, func(q pmix.Spawning) fsm.RankID { return q.Op.Spawner.By }, func(r *rank, q pmix.Spawning) (fsm.RunID, error) {
		child, err := r.spawnJob(q.Op)
		if err != nil && q.Secretive && r.part.launch.Map.Size() > 1 {
			r.part.fail(fsm.StatusFailed, "a spawn by rank %d failed, and Open MPI 4 would not tell the other ranks", r.number)
		}
		if err == nil {
			err = s.introduce(r.part, child)
		}
		return child.Run, err
	})
	pmix.Gather.Handle(mux, s.gather)
	pmix.Import.Handle(mux, s.importRank)
	return mux
}

func forRank[Request, Reply any](s *server, mux *transport.Mux, method transport.Method[Request, Reply],
	rankOf func(Request) fsm.RankID, serve func(*rank, Request) (Reply, error),
) {
	method.Handle(mux, func(_ context.Context, request Request) (none Reply, _ error) {
		id := rankOf(request)
		if p := s.part(id.Run); p != nil && p.local[id.Rank] != nil {
			return serve(p.local[id.Rank], request)
		}
		return none, fault.NotFound.Errorf("rank %d of job %d is not on this node", id.Rank, id.Run.Job)
	})
}

func (s *server) part(run fsm.RunID) *part {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.parts[run]
}

func (s *server) allParts() []*part {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.parts))
}

// series counts the meetings of the same members, at each of which all their nodes are.
type series struct {
	host *part
	held int
}

func (s *server) gather(_ context.Context, c pmix.Collective) (pmix.Gathered, error) {
	var host *part
	for _, member := range c.Members {
		if p := s.part(member.Run); p != nil && (member.Rank == proc.RankWildcard || p.local[member.Rank] != nil) {
			host = p
			break
		}
	}
	if host == nil {
		return pmix.Gathered{}, fault.NotFound.Errorf("no member of the %s is on this node", c.Kind)
	}
	if c.Kind == pmix.FenceKind && len(c.Members) == 1 && c.Members[0].Rank == proc.RankWildcard {
		data, err := host.exchange.fenceNode(host.stopping, host.launch.Node, c.Data)
		return pmix.Gathered{Data: data}, err
	}
	for _, member := range c.Members {
		launch, err := s.acquaint(host.stopping, member.Run, host)
		if err != nil {
			return pmix.Gathered{}, err
		}
		if s.part(member.Run) == nil && len(launch.Map.Ranks(host.launch.Node)) > 0 && c.Kind == pmix.ConnectKind {
			return pmix.Gathered{}, fault.Invalid.Errorf("job %d has ended, or uses another libpmix on this node", member.Run.Job)
		}
	}
	meeting := Meeting{Scope: fsm.Scope{Kind: fsm.JobScope, ID: uint32(c.Members[0].Run.Job)}, Prefix: s.nextMeeting(host, c), Members: c.Members}
	target := fsm.Target{Scope: meeting.Scope, Key: meeting.Prefix + strconv.Itoa(int(host.launch.Node))}
	if _, err := s.config.Commons.Commit(host.stopping, &fsm.Put{Target: target, Value: proc.ValueOf(c.Data)}); err != nil {
		return pmix.Gathered{}, err
	}
	return s.config.Commons.Meet(host.stopping, meeting)
}

// nextMeeting returns the prefix that every node of a collective derives for it.
func (s *server) nextMeeting(host *part, c pmix.Collective) string {
	c.Data = nil
	name := fmt.Sprintf("pmix/%.12x", sha256.Sum256(wire.Marshal(&c)))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meetings[name] == nil {
		s.meetings[name] = &series{host: host}
	}
	s.meetings[name].held++
	return fmt.Sprintf("%s/%d/", name, s.meetings[name].held)
}

// importRank is not told which rank asks, so what it registers is kept for all that may have.
func (s *server) importRank(ctx context.Context, id fsm.RankID) ([]byte, error) {
	launch, err := s.acquaint(ctx, id.Run, s.allParts()...)
	if err != nil || id.Rank == proc.RankWildcard {
		return nil, err
	}
	where, ok := launch.Map.Locate(id.Rank)
	if !ok {
		return nil, fault.NotFound.Errorf("job %d has no rank %d", id.Run.Job, id.Rank)
	}
	return s.config.Commons.Export(ctx, Exporting{id, where.Daemon})
}

// export waits for the rank to be admitted, since a peer on another node may be quicker.
func (k *Keeper) export(ctx context.Context, e Exporting) ([]byte, error) {
	p := k.part(e.Rank.Run)
	if p == nil {
		return nil, fault.NotFound.Errorf("job %d has no running rank on %s", e.Rank.Run.Job, k.config.Name)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go notify.CancelOn(ctx, p.stopping.Done(), cancel)
	select {
	case <-p.admitted:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p.server == nil {
		return nil, fault.NotFound.Errorf("job %d does not use PMIx on %s", e.Rank.Run.Job, k.config.Name)
	}
	return pmix.Export.Call(ctx, p.server.conn, e.Rank)
}
