package store

import (
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
)

// SalvageLog returns the state at the end of the Raft log in dir, which no
// daemon may have open. Its last entries may never have been committed; nobody
// was told how those turned out, so a new epoch may keep them. With an error it
// returns the state before the damage, if there is one.
func SalvageLog(dir string) (state *fsm.State, err error) {
	sound := false // the state is not half way through an entry
	err = inspect(dir, func(bolt *tailedBolt) (err error) {
		var index uint64
		for state, index, err = lastSnapshot(dir); err == nil; {
			var log raft.Log
			index++
			sound = true
			switch readErr := readLog(bolt, index, &log); {
			case errors.Is(readErr, raft.ErrLogNotFound):
				return nil
			case readErr != nil:
				return readErr
			case index <= state.Index: // the snapshot had it from the feed
			case log.Term < state.Term: // left over from a head that was overruled
				return nil
			case log.Type == raft.LogCommand:
				sound = false
				_, err = state.Apply(index, log.Data)
			}
		}
		return err
	})
	if err != nil && !sound {
		return nil, err
	}
	return state, err
}

func lastSnapshot(dir string) (*fsm.State, uint64, error) {
	state := fsm.New()
	index, err := readSnapshot(dir, func(r io.Reader) (err error) {
		state, err = fsm.Load(r)
		return err
	})
	return state, index, err
}

// Later reports whether a has more of an epoch's history than b, which may be nil.
func Later(a, b *fsm.State) bool {
	return b == nil || a.Term > b.Term || a.Term == b.Term && a.Index > b.Index
}
