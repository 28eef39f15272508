package transport

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"
)

const (
	recordSize = 16 << 10 // the most that TLS puts in a record
	burstSize  = 8 * recordSize
)

var bursts = sync.Pool{New: func() any { return new(make([]byte, 0, burstSize+recordSize)) }}

// secured is a connection under TLS.
type secured struct {
	*tls.Conn
	records *recordWriter
}

func underTLS(side func(net.Conn, *tls.Config) *tls.Conn, raw net.Conn, config *tls.Config) secured {
	records := &recordWriter{Conn: raw}
	return secured{side(records, config), records}
}

// Close skips TLS's farewell, which can block for seconds on a frozen peer.
// Every channel frames its messages, so truncation shows anyway.
func (s secured) Close() error { return s.records.Close() }

// Write sends a long message several records at a time. TLS would make a system
// call, and wake the peer, for each.
func (s secured) Write(p []byte) (written int, err error) {
	if len(p) <= recordSize {
		return s.Conn.Write(p)
	}
	if err := s.Handshake(); err != nil { // whose messages must not be gathered
		return 0, err
	}
	s.records.bursting.Lock()
	defer s.records.bursting.Unlock()
	burst := bursts.Get().(*[]byte)
	defer bursts.Put(burst)
	for some := range slices.Chunk(p, burstSize) {
		s.records.gatherIn((*burst)[:0])
		if _, err = s.Conn.Write(some); err == nil {
			err = s.records.flush()
		}
		if err != nil {
			s.records.gatherIn(nil)
			_ = s.Close() // TLS takes the lost records for sent
			return written, err
		}
		written += len(some)
	}
	return written, nil
}

// recordWriter is what TLS writes to, which it also does when reading.
type recordWriter struct {
	net.Conn
	bursting sync.Mutex // held for a whole long message

	mu       sync.Mutex
	gathered []byte // nil unless gathering
}

func (w *recordWriter) gatherIn(buffer []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gathered = buffer
}

func (w *recordWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gathered == nil {
		return w.Conn.Write(p)
	}
	w.gathered = append(w.gathered, p...)
	return len(p), nil
}

func (w *recordWriter) flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.Conn.Write(w.gathered)
	w.gathered = nil
	return err
}
