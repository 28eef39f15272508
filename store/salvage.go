package store

import (
	"bufio"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/muster-hpc/muster/fsm"
)

// SalvageLog returns the state at the end of the Raft log in dir, which no
// daemon may have open. Its last entries may never have been committed; nobody
// was told how those turned out, so a new epoch may keep them.
func SalvageLog(dir string) (state *fsm.State, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if damage := recover(); damage != nil { // bolt's way to report it
			state, err = nil, fmt.Errorf("the log is damaged: %v", damage)
		}
	}()
	logs, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, logFile), BoltOptions: &bbolt.Options{ReadOnly: true, Timeout: time.Second}})
	if err != nil {
		return nil, err
	}
	defer logs.Close()
	state, index, err := lastSnapshot(dir)
	for err == nil {
		var log raft.Log
		if index++; logs.GetLog(index, &log) != nil {
			break
		}
		if index <= state.Index {
			continue // the snapshot had it from the feed
		}
		if log.Term < state.Term { // left over from a head that was overruled
			break
		}
		if log.Type == raft.LogCommand {
			_, err = state.Apply(index, log.Data)
		}
	}
	return state, err
}

func lastSnapshot(dir string) (*fsm.State, uint64, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, hclog.NewNullLogger())
	if err != nil {
		return nil, 0, err
	}
	listed, err := snapshots.List()
	if err != nil || len(listed) == 0 {
		return fsm.New(), 0, err
	}
	meta, file, err := snapshots.Open(listed[0].ID)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	state, err := fsm.Load(bufio.NewReader(file))
	return state, meta.Index, err
}

// Later reports whether a has more of an epoch's history than b, which may be nil.
func Later(a, b *fsm.State) bool {
	return b == nil || a.Term > b.Term || a.Term == b.Term && a.Index > b.Index
}
