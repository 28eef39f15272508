package notify

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestUntilSeesARaiseDuringItsCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		checks := 0
		err := s.Until(t.Context(), func() bool {
			s.Raise()
			checks++
			return checks == 3
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestRaiseWakesEveryWaiterOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		first, second := s.Next(), s.Next()
		s.Raise()
		<-first
		<-second
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		checks := 0
		if err := s.Until(ctx, func() bool { checks++; return false }); !errors.Is(err, context.DeadlineExceeded) || checks != 1 {
			t.Errorf("got %v after %d checks, want the deadline after 1", err, checks)
		}
	})
}

func TestBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := Backoff{Max: 5 * time.Millisecond}
		var got []int64
		pause := func(wake <-chan struct{}) {
			began := time.Now()
			b.Pause(t.Context(), wake)
			got = append(got, time.Since(began).Milliseconds())
		}
		for range 5 {
			pause(nil)
		}
		b.Reset()
		pause(nil)
		b.Saturate()
		pause(nil)
		woken := make(chan struct{})
		close(woken)
		pause(woken)
		if want := []int64{1, 2, 4, 5, 5, 1, 5, 0}; !slices.Equal(got, want) {
			t.Errorf("paused for %v ms, want %v", got, want)
		}
	})
}
