package connect

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
)

const chunksPerCall = 8

// ledger numbers a session's writes, so that each takes effect once.
type ledger struct {
	mu       sync.Mutex
	request  fsm.Request     // for the next write
	finished map[uint64]bool // serials above the floor that will not be sent again
}

func (l *ledger) init() {
	l.request.Client, l.finished = rand.Uint64()|1, map[uint64]bool{}
}

func (l *ledger) see(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.request.Seen = max(l.request.Seen, index)
}

func (l *ledger) begin() fsm.Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	request := l.request
	l.request.Serial++
	return request
}

func (l *ledger) finish(request fsm.Request, index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.request.Seen = max(l.request.Seen, index)
	for l.finished[request.Serial] = true; l.finished[l.request.Floor]; l.request.Floor++ {
		delete(l.finished, l.request.Floor)
	}
}

// Commit has an operation applied once, and returns its refusal as the error.
func (s *Session) Commit(ctx context.Context, op fsm.Op) (fsm.Result, error) {
	command, chunks := fsm.Encode(op, rand.Uint64())
	for some := range slices.Chunk(chunks, chunksPerCall) {
		if _, err := Call(ctx, s, api.Commit, some); err != nil {
			return fsm.Result{}, err
		}
	}
	for {
		command.Request = s.writes.begin()
		committed, uncertain, err := call(ctx, s, api.Commit, []fsm.Command{command})
		s.writes.finish(command.Request, committed.Index)
		if err != nil && uncertain && ctx.Err() == nil && !errors.Is(err, fault.Unknown) {
			err = fault.Unknown.Errorf("%v; the request may or may not have taken effect", err)
		}
		if err != nil {
			return fsm.Result{}, err
		}
		// A session that was idle for long is refused on its old Seen. If the
		// command was sent only once, that proves that it has not been applied.
		result := committed.Results[0]
		if err = result.Err(); !errors.Is(err, fault.Forgotten) {
			return result, err
		} else if uncertain {
			return result, fault.Unknown.Errorf("%v", err)
		}
	}
}
