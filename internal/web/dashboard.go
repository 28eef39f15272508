package web

import (
	"context"
	"crypto/rand"
	"embed"
	"io"
	"net/http"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/proc"
)

// answerTime bounds a question to the cluster, so that the page hears of one that hangs.
const answerTime = 10 * time.Second

// contentPolicy allows the page its own files and nothing else. With Trusted
// Types required and no policy allowed, the browser refuses to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// Source is what the dashboard asks of a cluster.
type Source struct {
	api.Queries
	// Why explains a process, or with the wildcard rank a job.
	Why func(context.Context, proc.Name) ([]string, error)
	// Logs copies a process's output so far, and stops if a write fails.
	Logs func(ctx context.Context, name proc.Name, stdout, stderr io.Writer) error
}

// Dashboard returns the dashboard, and the path and fragment of the URL that
// opens it once. The token is in the fragment, which a link preview does not send, and so cannot spend.
func Dashboard(source Source) (handler http.Handler, entry string) {
	token, secret := rand.Text(), rand.Text()
	data := API(source.Queries)
	for _, rt := range source.routes() {
		data.Handle("GET "+rt.path, rt)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.Handle("POST /session", exchangeOnce(token, secret))
	mux.Handle("GET /v1/", requireSecret(secret, data))
	return requireLoopbackHost(confine(mux)), "/#token=" + token
}

// confine sets the headers that keep the page to itself, and the time that an answer may take.
func confine(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		ctx, cancel := context.WithTimeout(r.Context(), answerTime)
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// routes are the paths that the dashboard has beyond a daemon's, whose token must not show output.
func (s Source) routes() []route {
	return []route{
		{path: "/v1/jobs/{job}/why", serve: one(func(r *request) ([]string, error) {
			return s.Why(r.Context(), proc.Name{Job: r.name.Job, Rank: proc.RankWildcard})
		})},
		{path: "/v1/jobs/{job}/throughput", serve: one(func(r *request) (throughput, error) { return s.throughput(r.Context(), r.name.Job) })},
		{path: "/v1/jobs/{job}/procs/{rank}/why", serve: one(func(r *request) ([]string, error) { return s.Why(r.Context(), r.name) })},
		{path: "/v1/jobs/{job}/procs/{rank}/output", serve: one(func(r *request) (output, error) { return s.output(r.Context(), r.name) })},
	}
}
