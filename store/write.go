package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/transport"
)

// maxEntrySize keeps an entry under the 512 KiB past which heartbeats starve.
const maxEntrySize = 500 << 10

const methodCommit transport.Method[[]fsm.Command, []fsm.Result] = "commit"

func commandsSize(commands []fsm.Command) (size int) {
	for i := range commands {
		size += commands[i].Size()
	}
	return size
}

func checkCommands(commands []fsm.Command) error {
	for i := range commands {
		if err := commands[i].Check(); err != nil {
			return err
		}
	}
	return nil
}

// Propose commits an operation that is harmless to repeat, and returns its
// refusal as the error.
func (s *Store) Propose(ctx context.Context, op fsm.Op) (fsm.Result, error) {
	results, err := s.ProposeAll(ctx, []fsm.Op{op})
	if err != nil {
		return fsm.Result{}, err
	}
	return results[0], results[0].Err()
}

// ProposeAll commits such operations in order, in as few entries as hold them.
func (s *Store) ProposeAll(ctx context.Context, ops []fsm.Op) ([]fsm.Result, error) {
	var staged, commands []fsm.Command
	for _, op := range ops {
		command, chunks := fsm.Encode(op, rand.Uint64())
		staged, commands = append(staged, chunks...), append(commands, command)
	}
	results, err := s.Commit(ctx, append(staged, commands...))
	if err != nil {
		return nil, err
	}
	return results[len(staged):], nil
}

// Commit commits commands in order, from any daemon, and returns their results.
// After a failover it sends them again, so one without a Request may be applied twice.
func (s *Store) Commit(ctx context.Context, commands []fsm.Command) ([]fsm.Result, error) {
	if err := checkCommands(commands); err != nil {
		return nil, err
	}
	var results []fsm.Result
	for len(commands) > 0 {
		n := 1
		for size := commands[0].Size(); n < len(commands); n++ {
			if size += commands[n].Size(); size > maxEntrySize {
				break
			}
		}
		if err := s.persist(ctx, func() error {
			some, err := s.writes.Do(ctx, commands[:n])
			results = append(results, some...)
			return err
		}); err != nil {
			if len(results) > 0 && !errors.Is(err, fault.Unknown) { // any other error says that nothing took effect
				err = fault.Unknown.Errorf("%v; the request may or may not have taken effect", err)
			}
			return nil, err
		}
		commands = commands[n:]
	}
	return results, nil
}

// flush is the group commit: the head makes one entry of all that is waiting,
// and any other daemon makes one call.
func (s *Store) flush(groups [][]fsm.Command) ([][]fsm.Result, error) {
	commands := slices.Concat(groups...)
	var results []fsm.Result
	office, err := s.Office(s.ctx)
	if err == nil {
		if results, err = office.append(commands); err == nil {
			err = office.vouch()
		}
	} else if head, _ := s.heads.current(); head.Member != s.self {
		results, err = askHead(s.ctx, s, methodCommit, commands)
	}
	if err != nil {
		return nil, err
	}
	byGroup := make([][]fsm.Result, len(groups))
	for i, group := range groups {
		byGroup[i], results = results[:len(group)], results[len(group):]
	}
	return byGroup, nil
}

func (s *Store) serveCommit(ctx context.Context, commands []fsm.Command) ([]fsm.Result, error) {
	if _, err := s.Office(ctx); err != nil {
		return nil, err
	}
	// The sender may know operations that this version would fail on at every replay.
	if err := checkCommands(commands); err != nil {
		return nil, err
	}
	return s.writes.Do(ctx, commands)
}
