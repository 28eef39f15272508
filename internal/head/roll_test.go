package head

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/store"
)

func TestNoLeaseOnceALossIsProposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1)
		w.NodeTimeout = time.Minute
		r := newRoll(term{office: new(store.Office), log: slog.New(slog.DiscardHandler)}, nil)
		lost := func() bool {
			verdicts := r.judge(w.State, 0, nil)
			return len(verdicts) == 1 && verdicts[0].(*fsm.Mark).State == fsm.Lost
		}
		lost() // a new head starts every clock
		if time.Sleep(w.NodeTimeout - 1); lost() {
			t.Fatal("the node was lost early")
		}
		if time.Sleep(time.Nanosecond); !lost() {
			t.Fatal("the node was not lost")
		}
		// The verdict is not committed, but may yet be.
		if _, err := r.renew(t.Context(), w.Node(0).ID(), nil); !errors.Is(err, fault.Evicted) || !lost() {
			t.Errorf("its late request gave %v, and it is still to be lost: %t", err, lost())
		}
	})
}
