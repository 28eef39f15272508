package web

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// backlog is a listener whose clients are all waiting already.
type backlog struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (b backlog) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b backlog) Close() error { close(b.closed); return nil }
func (backlog) Addr() net.Addr { return &net.TCPAddr{} }

func TestClientsPastTheLimitWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, extra = 256, 3 // as docs/limits.md has it
		listener := backlog{make(chan net.Conn, limit+extra), make(chan struct{})}
		var clients []net.Conn
		for range limit + extra {
			client, conn := net.Pipe()
			defer client.Close()
			clients = append(clients, client)
			listener.conns <- conn
			go func() {
				_, _ = io.WriteString(client, "GET / HTTP/1.1\r\nHost: test\r\n\r\n")
				_, _ = io.Copy(io.Discard, client)
			}()
		}
		var served atomic.Int32
		server, _ := Start(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
		defer server.Close()
		for left := range extra + 1 {
			if synctest.Wait(); int(served.Load()) != limit+left {
				t.Fatalf("%d clients were served once %d had left", served.Load(), left)
			}
			_ = clients[left].Close()
		}
	})
}
