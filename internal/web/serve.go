package web

import (
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

// maxClients bounds the memory that readers can hold; more wait their turn.
const maxClients = 256

// Start serves a listener's clients, maxClients at a time, until the server is closed or
// the listener fails. A slow or abandoned reader holds one page, for a bounded time.
func Start(listener net.Listener, handler http.Handler) (_ *http.Server, ended <-chan error) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second,
		IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10, ErrorLog: log.New(io.Discard, "", 0), // or a stranger could fill the disk
	}
	result := make(chan error, 1)
	go func() { result <- server.Serve(netutil.LimitListener(listener, maxClients)) }()
	return server, result
}
