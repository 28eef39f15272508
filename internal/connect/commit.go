package connect

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/batch"
	"github.com/muster-hpc/muster/internal/fault"
)

const (
	chunksPerCall = 8
	batchSize     = chunksPerCall * fsm.ChunkSize
)

// ledger numbers a session's writes, so that each takes effect once.
type ledger struct {
	commits batch.Batcher[fsm.Command, outcome]
	client  uint64
	serial  uint64        // of the next command; for the batch that is running only
	seen    atomic.Uint64 // an index that the log has reached
}

func (l *ledger) init(send func([]fsm.Command) ([]outcome, error)) {
	l.client = rand.Uint64() | 1
	l.commits.Run, l.commits.Limit = send, batchSize
	l.commits.Weigh = func(command fsm.Command) int { return command.Size() }
}

func (l *ledger) see(index uint64) {
	for seen := l.seen.Load(); seen < index && !l.seen.CompareAndSwap(seen, index); {
		seen = l.seen.Load()
	}
}

// Commit has an operation applied once, and returns its refusal as the error.
func (s *Session) Commit(ctx context.Context, op fsm.Op) (fsm.Result, error) {
	command, chunks := fsm.Encode(op, rand.Uint64())
	if err := s.stage(ctx, chunks); err != nil {
		return fsm.Result{}, err
	}
	for {
		sent, err := s.commits.Do(ctx, command)
		if err != nil {
			return fsm.Result{}, err
		}
		// A session that was idle for long is refused on its old Seen. If the
		// command was sent only once, that proves that it has not been applied.
		if err = sent.result.Err(); !errors.Is(err, fault.Forgotten) {
			return sent.result, err
		} else if sent.uncertain {
			return sent.result, fault.Unknown.Errorf("%v", err)
		}
	}
}

func (s *Session) stage(ctx context.Context, chunks []fsm.Command) error {
	end, err := s.awaitTurn(ctx, chunks)
	if err != nil {
		return err
	}
	defer end()
	for some := range slices.Chunk(chunks, chunksPerCall) {
		if _, err := Call(ctx, s, api.Commit, some); err != nil {
			return err
		}
	}
	return nil
}

type outcome struct {
	result    fsm.Result
	uncertain bool // an earlier attempt may have got through
}

// sendCommands commits in one call the writes that gathered during the last.
// They would have waited as long for the head's next entry.
func (s *Session) sendCommands(commands []fsm.Command) ([]outcome, error) {
	end, err := s.awaitTurn(context.Background(), commands)
	if err != nil {
		return nil, err
	}
	defer end()
	request := fsm.Request{Client: s.client, Floor: s.serial, Seen: s.seen.Load()}
	for i := range commands {
		request.Serial = s.serial
		commands[i].Request, s.serial = request, s.serial+1
	}
	committed, uncertain, err := call(context.Background(), s, api.Commit, commands)
	if err != nil && uncertain && !errors.Is(err, fault.Unknown) {
		err = fault.Unknown.Errorf("%v; the request may or may not have taken effect", err)
	}
	s.see(committed.Index)
	outcomes := make([]outcome, len(committed.Results))
	for i, result := range committed.Results {
		outcomes[i] = outcome{result, uncertain}
	}
	return outcomes, err
}
