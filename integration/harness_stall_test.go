package integration

import (
	"sync"
	"time"
)

// leastStall is well below Raft's timers, and above what load alone delays a sleeper by.
const leastStall = 150 * time.Millisecond

// stallMeter adds up the time for which the machine has stood still, as a shared
// host may. The delays and elections that follow are no fault of Muster's.
type stallMeter struct {
	mu    sync.Mutex
	last  time.Time
	total time.Duration
}

var stalls = stallMeter{last: time.Now()}

func (m *stallMeter) run() {
	for range time.Tick(leastStall / 5) {
		m.read()
	}
}

// read also measures, as after a stall its caller may wake before run does.
func (m *stallMeter) read() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if gap := now.Sub(m.last); gap >= leastStall {
		m.total += gap
	}
	m.last = now
	return m.total
}

// fromNow returns a function that tells how long the machine has stood still since.
func (m *stallMeter) fromNow() (stalled func() time.Duration) {
	before := m.read()
	return func() time.Duration { return m.read() - before }
}
