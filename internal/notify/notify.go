// Package notify lets goroutines wait for something to change.
package notify

import (
	"context"
	"sync"
	"time"
)

// Signal wakes all its waiters at once. The zero Signal is ready for use.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Raise closes. Take it before looking
// at the state that it guards, or a change can slip between the two.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Raise wakes the waiters.
func (s *Signal) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Until returns once ready reports true, asking again after each Raise.
func (s *Signal) Until(ctx context.Context, ready func() bool) error {
	for {
		next := s.Next()
		if ready() {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Pause waits for d, or less if wake (which may be nil) is ready first. It
// reports false if ctx has ended.
func Pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Backoff spaces retries, doubling from a millisecond up to Max.
type Backoff struct {
	Max  time.Duration
	last time.Duration
}

// Pause is the package's Pause for the next delay.
func (b *Backoff) Pause(ctx context.Context, wake <-chan struct{}) bool {
	b.last = min(max(2*b.last, time.Millisecond), b.Max)
	return Pause(ctx, b.last, wake)
}

// Reset starts the delays over, after a success.
func (b *Backoff) Reset() { b.last = 0 }

// Saturate skips to the longest delay.
func (b *Backoff) Saturate() { b.last = b.Max }

// CancelOn calls cancel when event is ready, unless ctx ends first.
func CancelOn(ctx context.Context, event <-chan struct{}, cancel context.CancelFunc) {
	select {
	case <-event:
		cancel()
	case <-ctx.Done():
	}
}
