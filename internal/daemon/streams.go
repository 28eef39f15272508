package daemon

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// streams carries ranks' input and output between a client and any node.
type streams struct {
	reader
	endpoint *transport.Endpoint
	keeper   *transport.Conn
	spool    spool.Dir
	dir      clusterdir.Dir
}

func (s streams) register(mux *transport.Mux) {
	routed(s, mux, api.ReadOutput, func(q api.OutputQuery) proc.Vpid { return q.Node }, s.readOutput, s.salvageOutput)
	routed(s, mux, api.WriteInput, func(in api.Input) proc.Vpid { return in.Node },
		func(ctx context.Context, in api.Input) (keeper.InputProgress, error) {
			return keeper.WriteInput.Call(ctx, s.keeper, in.Input)
		}, nil)
	api.Fence.Handle(mux, func(ctx context.Context, entry keeper.FenceEntry) (transport.None, error) {
		return keeper.EnterFence.Call(ctx, s.keeper, entry)
	})
}

// routed answers a method on the node that each request is for, or if that is
// lost from salvage, where there is one and it succeeds.
func routed[Request, Reply any](s streams, mux *transport.Mux, method transport.Method[Request, Reply],
	nodeOf func(Request) proc.Vpid, serve func(context.Context, Request) (Reply, error), salvage func(Request) (Reply, bool),
) {
	method.Handle(mux, func(ctx context.Context, request Request) (reply Reply, err error) {
		err = s.reach(ctx, nodeOf(request), func(ctx context.Context, member proc.MemberID) (err error) {
			if member == s.member {
				reply, err = serve(ctx, request)
			} else {
				reply, err = method.Ask(ctx, s.endpoint, member, request)
			}
			return err
		})
		if errors.Is(err, fault.Evicted) && salvage != nil {
			if saved, ok := salvage(request); ok {
				return saved, nil
			}
		}
		return reply, err
	})
}

// reach repeats call until it gets through to a node, whose daemon may be
// restarting. The error is fault.Evicted once the node is lost.
func (s streams) reach(ctx context.Context, vpid proc.Vpid, call func(context.Context, proc.MemberID) error) error {
	for backoff := (notify.Backoff{Max: retryPause}); ; {
		if node := s.node(vpid); node.Name != "" && (node.State.Present() || node.Member == s.member) {
			attempt, cancel := context.WithCancel(ctx)
			go s.cancelOnLoss(attempt, node, cancel)
			err := call(attempt, node.Member)
			interrupted := attempt.Err() != nil
			cancel()
			if err == nil || !interrupted && !errors.Is(err, fault.Unreachable) {
				return err
			}
		} else if s.sync(ctx) == nil && !s.present(vpid) {
			return fault.Evicted.Errorf("node %s is %v", node.Name, node.State)
		}
		if err := s.checkOutage(); err != nil {
			return err
		}
		if !backoff.Pause(ctx, nil) {
			return ctx.Err()
		}
	}
}

// node returns a copy of a node's entry, with no name if it is unknown here.
func (s streams) node(vpid proc.Vpid) (node fsm.Node) {
	s.store.View(func(state *fsm.State) {
		if found := state.Node(vpid); found != nil {
			node = *found
		}
	})
	return node
}

func (s streams) present(vpid proc.Vpid) bool {
	node := s.node(vpid)
	return node.Name != "" && node.State.Present()
}

func (s streams) cancelOnLoss(ctx context.Context, node fsm.Node, cancel context.CancelFunc) {
	for node.Member != s.member && notify.Pause(ctx, retryPause*2, nil) {
		if !s.present(node.Vpid) {
			cancel()
		}
	}
}

func (s streams) readOutput(ctx context.Context, q api.OutputQuery) (piece api.OutputPiece, err error) {
	query := keeper.OutputQuery{PartRef: q.PartRef, Beyond: -1}
	if q.Wait {
		query.Beyond = q.Offset
	}
	progress, err := keeper.AwaitOutput.Call(ctx, s.keeper, query)
	if err != nil {
		return piece, err
	}
	path := s.spool.RunFile(q.Run)
	if piece.Size = progress.Size; !progress.Growing { // the keeper may have forgotten the part
		piece.Size = spool.Size(path)
	}
	piece.Data, err = spool.ReadInto(path, q.Offset, min(api.MaxOutputPiece, piece.Size-q.Offset), piece.Borrow)
	piece.End = len(piece.Data) < api.MaxOutputPiece && (!progress.Growing || !q.Wait)
	return piece, err
}

// salvageOutput reads what a lost node left in a shared cluster directory.
func (s streams) salvageOutput(q api.OutputQuery) (api.OutputPiece, bool) {
	data, _ := spool.Read(spool.Dir(s.dir.Node(s.node(q.Node).Name).Spool()).RunFile(q.Run), q.Offset, api.MaxOutputPiece)
	return api.OutputPiece{Cargo: transport.Cargo{Data: data}}, len(data) > 0
}
