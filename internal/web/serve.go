package web

import (
	"net"
	"net/http"

	"golang.org/x/net/netutil"
)

// maxClients bounds the memory that readers can hold; more wait their turn.
const maxClients = 256

// Start serves a listener's clients, maxClients at a time, until the server is closed.
func Start(listener net.Listener, handler http.Handler) *http.Server {
	server := NewServer(handler)
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxClients)) }()
	return server
}
