package store

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	raftPool = 2 // one connection for heartbeats and one for entries
	// busyLoop is how long a heartbeat waits for Raft's main loop before it is answered aside.
	busyLoop = 25 * time.Millisecond
)

// raftNet is Raft's transport. A server's Raft address is its member ID: the
// endpoint finds where that is now, and the handshake checks who answers.
// It embeds the concrete type, as the interface would silently lose pre-vote.
type raftNet struct {
	*raft.NetworkTransport
	ctx    context.Context
	opened chan struct{}
	calls  chan raft.RPC // for the main loop
	wanted func(member proc.MemberID, term uint64) bool
	log    *overlappedLog
}

var _ raft.WithPreVote = (*raftNet)(nil)

func newRaftNet(ctx context.Context, endpoint *transport.Endpoint, logger hclog.Logger, wanted func(proc.MemberID, uint64) bool, log *overlappedLog) *raftNet {
	n := &raftNet{ctx: ctx, opened: make(chan struct{}), calls: make(chan raft.RPC), wanted: wanted, log: log}
	n.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  &streamLayer{endpoint.Inbox(transport.Raft), endpoint, n},
		Logger:                  logger,
		MaxPool:                 raftPool,
		MaxRPCsInFlight:         1, // a pipeline can wedge a follower (hashicorp/raft#612), and would bypass AppendEntries
		Timeout:                 5 * time.Second,
		MsgpackUseNewTimeFormat: true,
	})
	return n
}

// open lets requests in, once there is an observer for what they cause.
func (n *raftNet) open(term func() uint64) {
	n.NetworkTransport.SetHeartbeatHandler(func(call raft.RPC) { n.heartbeat(call, term) })
	go func() {
		for {
			select {
			case call := <-n.NetworkTransport.Consumer():
				n.pass(call, nil)
			case <-n.ctx.Done():
				return
			}
		}
	}()
	close(n.opened)
}

func (n *raftNet) Consumer() <-chan raft.RPC { return n.calls }

// pass hands a call to the main loop, and reports false if limit comes first.
func (n *raftNet) pass(call raft.RPC, limit <-chan time.Time) bool {
	select {
	case n.calls <- call:
	case <-n.ctx.Done():
	case <-limit:
		return false
	}
	return true
}

// heartbeat answers the present head while the main loop waits for the disk, or
// every slow sync would depose it. That changes nothing here, and nothing but
// the head's staying in office rests on it: reads confirm the term themselves.
func (n *raftNet) heartbeat(call raft.RPC, term func() uint64) {
	if n.pass(call, time.After(busyLoop)) {
		return
	}
	if request := call.Command.(*raft.AppendEntriesRequest); request.Term == term() {
		call.Respond(&raft.AppendEntriesResponse{Term: request.Term, Success: true}, nil)
	} else {
		n.pass(call, nil)
	}
}

// SetHeartbeatHandler turns off Raft's own fast path, which changes the term behind
// the main loop's back and can fork the log (hashicorp/raft#695).
func (*raftNet) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntries holds a failing call until the follower is back. Left to itself
// Raft backs off for up to ten seconds, whatever the heartbeats say. It also
// holds an acknowledgement until the head's own copy is synced: see overlappedLog.
func (n *raftNet) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	for backoff := (notify.Backoff{Max: retryMax}); ; {
		err := n.NetworkTransport.AppendEntries(id, to, request, reply)
		if last := len(request.Entries) - 1; err == nil && last >= 0 {
			return n.log.synced(n.ctx, request.Entries[last].Index)
		}
		if err == nil || !n.wanted(proc.MemberID(id), request.Term) || !backoff.Pause(n.ctx, nil) {
			return err
		}
	}
}

// InstallSnapshot cannot repeat a call, whose data is spent, so it holds the
// failure until the follower answers a heartbeat.
func (n *raftNet) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, request *raft.InstallSnapshotRequest, reply *raft.InstallSnapshotResponse, data io.Reader) error {
	err := n.NetworkTransport.InstallSnapshot(id, to, request, reply, data)
	if err != nil {
		heartbeat := raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term}
		_ = n.AppendEntries(id, to, &heartbeat, &raft.AppendEntriesResponse{})
	}
	return err
}

func (n *raftNet) RequestVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestVoteRequest, reply *raft.RequestVoteResponse) error {
	return pastDeadPool(func() error { return n.NetworkTransport.RequestVote(id, to, request, reply) })
}

func (n *raftNet) RequestPreVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, reply *raft.RequestPreVoteResponse) error {
	return pastDeadPool(func() error { return n.NetworkTransport.RequestPreVote(id, to, request, reply) })
}

// pastDeadPool keeps pooled connections to a voter that has since restarted
// from costing an election round each.
func pastDeadPool(call func() error) error {
	err := call()
	for stale := 0; err != nil && stale < raftPool; stale++ {
		err = call()
	}
	return err
}

// streamLayer binds its connections to Raft's life; the library leaves them open.
type streamLayer struct {
	*transport.Inbox
	endpoint *transport.Endpoint
	net      *raftNet
}

type memberAddr proc.MemberID

func (memberAddr) Network() string  { return "muster" }
func (a memberAddr) String() string { return string(a) }

func (l *streamLayer) Addr() net.Addr { return memberAddr(l.endpoint.Member()) }

func (l *streamLayer) Accept() (net.Conn, error) {
	select {
	case <-l.net.opened:
	case <-l.net.ctx.Done():
	}
	conn, err := l.Inbox.Accept()
	if err != nil {
		return nil, err
	}
	return bind(l.net.ctx, conn), nil
}

func (l *streamLayer) Dial(to raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	link, err := l.endpoint.DialMember(l.net.ctx, proc.MemberID(to), transport.Raft)
	if err != nil {
		return nil, err
	}
	return bind(l.net.ctx, link), nil
}
