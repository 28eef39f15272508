package daemon

import (
	"net"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/web"
	"github.com/muster-hpc/muster/transport"
)

// serveHTTP starts the read-only interface. Its handlers are made at the first
// request, so that a daemon which nobody asks starts no slower and is no larger.
func (d *Daemon) serveHTTP(secret transport.Secret, queries api.Queries, addrs []string) *http.Server {
	hosts := append([]string{d.config.Name, "localhost", "127.0.0.1", "::1"}, d.config.Aliases...)
	for _, addr := range addrs {
		host, _, _ := net.SplitHostPort(addr)
		hosts = append(hosts, host)
	}
	handler := sync.OnceValue(func() http.Handler {
		mux := web.API(queries)
		mux.Handle("GET /metrics", promhttp.HandlerFor(d.agent.metrics.registry(), promhttp.HandlerOpts{}))
		return mux
	})
	server, _ := web.Start(d.endpoint.Web(hosts), web.RequireToken(secret.ReadToken(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })))
	return server
}
