package store

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatInterval spaces equal messages: Raft repeats its complaints about a
// dead peer several times a second.
const repeatInterval = time.Minute

// raftLogger passes Raft's warnings and errors to log.
func raftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftSink{log: log, last: map[string]time.Time{}})
	return logger
}

type raftSink struct {
	log  *slog.Logger
	mu   sync.Mutex
	last map[string]time.Time
}

func (s *raftSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level < hclog.Warn {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last[message]) >= repeatInterval {
		s.last[message] = time.Now()
		s.log.Log(context.Background(), slog.LevelWarn, "raft: "+message, args...)
	}
}
