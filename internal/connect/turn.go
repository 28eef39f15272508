package connect

import (
	"context"
	"math/rand/v2"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
)

// awaitTurn waits until the daemon has room for commands, if they are large.
// Unless it fails, end must be called once they are committed.
func (s *Session) awaitTurn(ctx context.Context, commands []fsm.Command) (end func(), _ error) {
	size := 0
	for i := range commands {
		size += commands[i].Size()
	}
	if size <= fsm.ChunkSize {
		return func() {}, nil
	}
	number := rand.Uint64()
	_, err := Call(ctx, s, api.AwaitTurn, number)
	conn := s.conn.Load()
	end = func() {
		go func() { _, _ = api.EndTurn.Call(s.closed, conn, number) }() // it ends with the connection too
	}
	if err != nil {
		end() // it may have come as ctx ended
	}
	return end, err
}
