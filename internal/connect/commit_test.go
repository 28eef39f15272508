package connect

import (
	"context"
	"errors"
	"net"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/transport"
)

// scripted is a session whose daemon answers each call when the test says.
type scripted struct {
	*Session
	t       *testing.T
	calls   chan []fsm.Command
	answers chan scriptedAnswer
}

type scriptedAnswer struct {
	api.Committed
	err error
}

func script(t *testing.T) *scripted {
	s := &scripted{t: t, calls: make(chan []fsm.Command, 1), answers: make(chan scriptedAnswer)}
	var mux transport.Mux
	api.Commit.Handle(&mux, func(ctx context.Context, commands []fsm.Command) (api.Committed, error) {
		s.calls <- commands
		select {
		case answer := <-s.answers:
			return answer.Committed, answer.err
		case <-ctx.Done():
			return api.Committed{}, ctx.Err()
		}
	})
	near, far := net.Pipe()
	transport.NewConn(far, &mux, 0)
	s.Session = newSession("", "only", nil)
	s.conn.Store(transport.NewConn(near, nil, 0))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

type written struct {
	fsm.Result
	err error
}

// put returns once the write has been sent or queued.
func (s *scripted) put(ctx context.Context, key string) <-chan written {
	done := make(chan written, 1)
	go func() {
		result, err := s.Commit(ctx, &fsm.Put{Target: fsm.Target{Key: key}})
		done <- written{result, err}
	}()
	synctest.Wait()
	return done
}

// expect takes the next call, which must put keys, numbered from first.
func (s *scripted) expect(first uint64, keys ...string) fsm.Request {
	s.t.Helper()
	commands := <-s.calls
	var got []string
	for i, command := range commands {
		var put fsm.Put
		if err := wire.Unmarshal(command.Body, &put); err != nil || command.Request.Floor != first || command.Request.Serial != first+uint64(i) {
			s.t.Errorf("command %d of those from %d is %+v: %v", i, first, command.Request, err)
		}
		got = append(got, put.Key)
	}
	if !slices.Equal(got, keys) {
		s.t.Fatalf("the call puts %q, want %q", got, keys)
	}
	return commands[0].Request
}

func (s *scripted) answer(index uint64, results ...fsm.Result) {
	s.answers <- scriptedAnswer{Committed: api.Committed{Results: results, Index: index}}
}

func (s *scripted) want(done <-chan written, revision uint64, err error) {
	s.t.Helper()
	if got := <-done; got.Revision != revision || !errors.Is(got.err, err) {
		s.t.Errorf("got revision %d and %v, want %d and %v", got.Revision, got.err, revision, err)
	}
}

func TestWritesShareACallAndKeepTheirOwnFates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t)
		impatient, giveUp := context.WithCancel(t.Context())
		sent := s.put(impatient, "sent")
		s.expect(0, "sent")
		a, unsent, b := s.put(t.Context(), "a"), s.put(impatient, "unsent"), s.put(t.Context(), "b")
		giveUp()
		s.want(sent, 0, context.Canceled)
		s.want(unsent, 0, context.Canceled)
		s.answer(1, fsm.Result{Revision: 1})
		s.expect(1, "a", "b")
		s.answer(2, fsm.Result{Refusal: fault.Conflict.Errorf("lost")}, fsm.Result{Revision: 2})
		s.want(a, 0, fault.Conflict)
		s.want(b, 2, nil)
	})
}

func TestClosingLeavesOnlyWhatWasSentInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t)
		sent, queued := s.put(t.Context(), "sent"), s.put(t.Context(), "queued")
		s.expect(0, "sent")
		_ = s.Close()
		s.want(sent, 0, fault.Unknown)
		s.want(queued, 0, net.ErrClosed)
	})
}

func TestAForgottenWriteIsRenumberedOnlyIfItWasSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, forgotten := script(t), fsm.Result{Refusal: fault.Forgotten.Errorf("too old")}
		done := s.put(t.Context(), "k")
		s.expect(0, "k")
		s.answer(7, forgotten)
		renumbered := s.expect(1, "k")
		s.answers <- scriptedAnswer{err: fault.Unknown}
		if repeated := s.expect(1, "k"); repeated != renumbered || repeated.Seen != 7 {
			t.Errorf("%+v was repeated as %+v", renumbered, repeated)
		}
		s.answer(8, forgotten)
		s.want(done, 0, fault.Unknown)
	})
}
