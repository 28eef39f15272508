package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

// compact has a member drop all that it has applied but the last entry.
func (c *cluster) compact(id proc.MemberID) {
	c.t.Helper()
	s := c.store(id)
	r, index := s.raft.Load(), s.Index()
	must(0, r.machine.await(c.ctx, index))
	r.machine.due <- 1
	c.eventually("the log is compacted", func() bool { return must(r.disk.FirstIndex()) >= index })
}

func (c *cluster) awaitLog(id proc.MemberID) {
	c.t.Helper()
	index := c.office().store.Index()
	c.eventually("a member's own log catches up", func() bool { return c.store(id).raft.Load().LastIndex() >= index })
}

func TestRestartOfEverythingAfterCompaction(t *testing.T) {
	c := newCluster(t, 3, 0, 1)
	first := must(c.store(c.ids[3]).Commit(c.ctx, once(1, putOp("before", "v"))))
	c.want("before", "v", c.ids...)
	for _, id := range c.ids[:3] {
		c.compact(id)
	}
	c.put(c.ids[3], "after", "v")
	c.stop(c.ids...)
	c.start(c.ids...) // on new ports
	c.want("before", "v", c.ids...)
	c.want("after", "v", c.ids...)
	if again := must(c.store(c.ids[3]).Commit(c.ctx, once(1, putOp("before", "v")))); again[0] != first[0] {
		t.Errorf("a repeated request got %+v, not %+v", again, first)
	}
	c.eventually("every copy is the same", func() bool {
		return bytes.Equal(saved(c.store(c.ids[0]).Fork()), saved(c.store(c.ids[3]).Fork()))
	})
}

func TestVoterBehindTheLogInstallsASnapshot(t *testing.T) {
	c := newCluster(t, 1, 1, 0)
	head, behind := c.ids[0], c.ids[1]
	c.stop(behind)
	for i := range 5 {
		c.put(head, "k", fmt.Sprint(i))
	}
	c.compact(head)
	c.put(head, "k", "last")
	c.start(behind)
	c.awaitLog(behind)
	if len(must(c.store(behind).raft.Load().disk.snapshots.List())) == 0 {
		t.Error("no snapshot was installed")
	}
	c.want("k", "last", behind)
}

// Raft's back-off grows with each failure that it is shown.
func TestRaftSeesNoFailureUntilTheFollowerIsBack(t *testing.T) {
	c := newCluster(t, 1, 1, 0)
	o, away := c.office(), c.ids[1]
	c.stop(away)
	id, addr := raft.ServerID(away), raft.ServerAddress(away)
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(o.store.self), Addr: []byte(o.store.self)}
	appended, installed := make(chan error, 1), make(chan error, 1)
	go func() {
		appended <- o.raft.net.AppendEntries(id, addr, &raft.AppendEntriesRequest{RPCHeader: header, Term: o.Term}, new(raft.AppendEntriesResponse))
	}()
	go func() {
		request := &raft.InstallSnapshotRequest{RPCHeader: header, Term: o.Term, SnapshotVersion: raft.SnapshotVersionMax + 1}
		installed <- o.raft.net.InstallSnapshot(id, addr, request, new(raft.InstallSnapshotResponse), strings.NewReader(""))
	}()
	for i := range 30 {
		c.put(o.store.self, "k", fmt.Sprint(i))
	}
	if len(appended)+len(installed) > 0 {
		t.Fatalf("%d appends and %d installs failed while the follower was away", len(appended), len(installed))
	}
	began := time.Now()
	c.start(away)
	c.awaitLog(away)
	if err := <-appended; err != nil || time.Since(began) > 5*time.Second {
		t.Errorf("got %v after %v", err, time.Since(began))
	}
	if <-installed == nil {
		t.Error("the failed install passed for a success")
	}
}

func TestFeedDoesNotPassForTheLog(t *testing.T) {
	c := newCluster(t, 1, 0, 1)
	o, spare := c.office(), c.ids[1]
	must(o.store.Propose(c.ctx, &fsm.SetVoters{Voters: c.ids[:1], Standbys: c.ids[1:]}))
	c.eventually("the standby runs Raft", func() bool { return c.store(spare).raft.Load() != nil })
	c.want("k", "", spare)
	if o.AwaitLog(c.soon(), spare) == nil {
		t.Fatal("a standby with an empty log counts as caught up")
	}
	must(0, o.AddStandby(spare))
	must(0, o.AwaitLog(c.ctx, spare))

	must(0, o.Remove(spare))
	must(o.store.Propose(c.ctx, &fsm.SetVoters{Voters: c.ids[:1]}))
	c.eventually("it stops Raft when dismissed", func() bool { return c.store(spare).raft.Load() == nil })
	if !HasLog(c.dirs[spare]) {
		t.Error("it has forgotten its votes")
	}
}

func TestAVoterStaysWhileTheQuorumNeedsIt(t *testing.T) {
	c := newCluster(t, 3, 0, 0)
	o := c.office()
	followers := c.except(o.store.self)
	silent, needed := followers[0], followers[1]
	c.stop(silent)
	if o.Remove(needed) == nil || o.Demote(needed) == nil {
		t.Error("the only other living voter lost its vote")
	}
	c.put(needed, "k", "v")
	must(0, o.Remove(silent))
	c.want("k", "v", needed)
}

func TestStalledFollowerStillAnswersItsHeadsHeartbeats(t *testing.T) {
	c := newCluster(t, 1, 1, 0)
	o, follower := c.office(), c.ids[1]
	c.want("k", "", follower)
	stalled, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	c.store(follower).raft.Load().RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, asked := o.Data.(raft.RequestVoteRequest); asked { // on the main loop
			close(stalled)
			<-resume
		}
		return false
	}))
	id, address := raft.ServerID(follower), raft.ServerAddress(follower)
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte(o.store.self)}
	go func() {
		_ = o.raft.net.NetworkTransport.RequestVote(id, address, &raft.RequestVoteRequest{RPCHeader: header}, new(raft.RequestVoteResponse))
	}()
	<-stalled
	var reply raft.AppendEntriesResponse
	if err := o.raft.net.NetworkTransport.AppendEntries(id, address, &raft.AppendEntriesRequest{RPCHeader: header, Term: o.Term}, &reply); err != nil || !reply.Success {
		t.Errorf("the heartbeat got %+v and %v", reply, err)
	}
}

func TestRaftsRiskyPathsAreOff(t *testing.T) {
	c := newCluster(t, 1, 1, 0)
	n, follower := c.store(c.ids[0]).raft.Load().net, c.ids[1]
	if _, err := n.AppendEntriesPipeline(raft.ServerID(follower), raft.ServerAddress(follower)); !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("opening a pipeline gave %v", err)
	}
	r := c.store(follower).raft.Load()
	r.net.SetHeartbeatHandler(func(rpc raft.RPC) {
		t.Error("a heartbeat bypassed the main loop")
		rpc.Respond(new(raft.AppendEntriesResponse), nil)
	})
	for range 3 {
		last := r.LastContact()
		c.eventually("a heartbeat arrives", func() bool { return r.LastContact().After(last) })
	}
}

func TestFounderKilledWhileFounding(t *testing.T) {
	c := newCluster(t, 1, 0, 0)
	id := c.ids[0]
	c.stop(id)
	disk := must(openLogStore(c.dirs[id], hclog.NewNullLogger(), func(error) {}))
	must(0, disk.DeleteRange(1, must(disk.LastIndex()))) // leaves a term, but no entry
	must(0, disk.Close())
	c.start(id)
	c.put(id, "k", "v")
}

// awaitTrouble returns once a store has given up its log for that cause.
func (c *cluster) awaitTrouble(s *Store, cause string) {
	c.t.Helper()
	var trouble string
	c.eventually("the store gives up its log", func() bool {
		trouble, _ = s.Trouble()
		return trouble != ""
	})
	if !strings.Contains(trouble, cause) {
		c.t.Errorf("the trouble is %q, want %q", trouble, cause)
	}
}

func TestHeadWithAFailingDiskStepsAside(t *testing.T) {
	c := newCluster(t, 3, 0, 0)
	o := c.office()
	must(0, o.raft.disk.Close())
	other := c.except(o.store.self)[0]
	go func() { _, _ = c.store(other).Propose(c.ctx, putOp("k", "first")) }()
	c.awaitTrouble(o.store, "write the log")
	c.arrives("k", "first", other)
	c.put(other, "k", "v")
	c.want("k", "v", c.ids...)
	c.eventually("it takes up its log again", func() bool {
		again := o.store.raft.Load()
		return again != nil && again != o.raft && again.LastIndex() >= o.store.Index()
	})
	if err := o.raft.disk.SetUint64([]byte("CurrentTerm"), 9); err != nil {
		t.Errorf("Raft would panic on %v", err)
	}
}

func TestNoWriteFollowsAFailedOne(t *testing.T) {
	disk := must(openLogStore(t.TempDir(), hclog.NewNullLogger(), func(error) {}))
	defer disk.Close()
	_ = disk.guard("the log", func() error { return io.ErrShortWrite })
	if disk.SetUint64([]byte("LastVoteTerm"), 2) == nil || disk.StoreLog(&raft.Log{Index: 1}) == nil {
		t.Error("a vote or an entry was stored, in a term that may not have been")
	}
}

// hangingSnapshots is a disk that takes no snapshot until it is released.
type hangingSnapshots struct {
	raft.SnapshotStore
	raft.DiscardSnapshotSink
	released chan struct{}
}

func (h *hangingSnapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return h, nil
}

func (h *hangingSnapshots) Close() error {
	<-h.released
	return nil
}

func TestHungSnapshotEndsTheMember(t *testing.T) {
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	disk, hanging := must(openLogStore(t.TempDir(), hclog.NewNullLogger(), fail)), &hangingSnapshots{released: make(chan struct{})}
	defer disk.Close()
	guarded := disk.snapshots.(guardedSnapshots)
	guarded.SnapshotStore = hanging
	sink := must(guarded.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, nil))
	disk.patience = time.Millisecond
	go func() {
		notify.Pause(ctx, time.Minute, nil)
		close(hanging.released)
	}()
	_ = sink.Close()
	if cause := fmt.Sprint(context.Cause(ctx)); !strings.Contains(cause, "a snapshot: the disk has hung") || disk.StoreLog(&raft.Log{Index: 1}) == nil {
		t.Errorf("the member went on, or ended with %q", cause)
	}
}

func TestALongSnapshotIsSyncedAsItIsWritten(t *testing.T) {
	dir, long := t.TempDir(), make([]byte, 4<<20)
	disk := must(openLogStore(dir, hclog.NewNullLogger(), func(error) {}))
	defer disk.Close()
	_, net := raft.NewInmemTransport("")
	sink := must(disk.snapshots.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, net))
	defer func() { _ = sink.Cancel() }()
	must(sink.Write(long))
	must(0, os.Remove(must(filepath.Glob(filepath.Join(dir, snapshotDir, "*", stateFile)))[0])) // only a sync needs its name
	if _, err := sink.Write(long); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v, so there was no sync", err)
	}
}

func TestDamagedSnapshotIsNotSentForEver(t *testing.T) {
	c := newCluster(t, 1, 1, 0)
	head, behind := c.store(c.ids[0]), c.ids[1]
	c.stop(behind)
	for i := range 5 {
		c.put(head.self, "k", fmt.Sprint(i))
	}
	c.compact(head.self)
	flipLastByte(filepath.Join(c.dirs[head.self], snapshotDir, "*", "state.bin"))
	c.start(behind)
	c.eventually("the head gives up", func() bool { return errors.Is(head.Err(), ErrDamaged) })
}

func TestDeleteRangeInSteps(t *testing.T) {
	disk := must(openLogStore(t.TempDir(), hclog.NewNullLogger(), func(err error) { t.Error(err) }))
	defer disk.Close()
	var logs []*raft.Log
	for index := range uint64(3000) {
		logs = append(logs, &raft.Log{Index: index + 1})
	}
	must(0, errors.Join(disk.StoreLogs(logs), disk.DeleteRange(1, 2500), disk.DeleteRange(2900, 3000)))
	if first, last := must(disk.FirstIndex()), must(disk.LastIndex()); first != 2501 || last != 2899 {
		t.Errorf("entries %d to %d remain, want 2501 to 2899", first, last)
	}
}

func TestRepeatedInstallsWithoutProgressFail(t *testing.T) {
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	m := newMachine(newReplica(), fail)
	install := func(times int) {
		for range times {
			must(0, m.Restore(io.NopCloser(bytes.NewReader(saved(fsm.New())))))
		}
	}
	install(stuckAfter)
	m.Apply(&raft.Log{Index: 1, Data: entryOf(putOp("k", "v"))})
	if install(stuckAfter); ctx.Err() != nil {
		t.Fatalf("failed in spite of progress: %v", context.Cause(ctx))
	}
	if install(1); !errors.Is(context.Cause(ctx), ErrStuck) {
		t.Errorf("got %v, want ErrStuck", context.Cause(ctx))
	}
}
