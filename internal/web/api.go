// Package web is Muster over HTTP: the read-only interface of every daemon, and the dashboard.
package web

import (
	"cmp"
	"context"
	"crypto/subtle"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	defaultLimit = 1000
	maxLimit     = 4096
)

//go:embed openapi.json
var openAPI []byte

// RequireToken answers 401, and nothing more, to a request without the bearer token.
func RequireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(given)), []byte(token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			reply(w, http.StatusUnauthorized, failure{"send the cluster's read-token as a bearer token"})
			return
		}
		next.ServeHTTP(w, r)
	})
}

type failure struct {
	Error string `json:"error"`
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the reader has gone
}

// Fail answers with an error's message, and the status that its kind calls for.
func Fail(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if errors.Is(err, fault.NotFound) {
		status = http.StatusNotFound
	} else if errors.Is(err, fault.Invalid) {
		status = http.StatusBadRequest
	}
	reply(w, status, failure{err.Error()})
}

// route is one path, with the query parameters that it takes.
type route struct {
	path   string
	params []string
	serve  func(w http.ResponseWriter, r *request) error
}

// request is a request whose parameters have been read.
type request struct {
	*http.Request
	query  url.Values
	name   proc.Name
	from   uint64
	filter api.Filter
}

func (rt route) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	r, err := rt.parse(raw)
	if err != nil {
		err = fault.Invalid.Errorf("%v", err)
	} else {
		err = rt.serve(w, r)
	}
	if err != nil {
		Fail(w, err)
	}
}

func (rt route) parse(raw *http.Request) (r *request, err error) {
	r = &request{Request: raw}
	if r.query, err = url.ParseQuery(raw.URL.RawQuery); err != nil {
		return nil, fmt.Errorf("malformed query: %w", err)
	}
	for name, values := range r.query {
		if !slices.Contains(rt.params, name) || len(values) > 1 {
			return nil, fmt.Errorf("the parameter %q is unknown or repeated; this path takes: %s", name, cmp.Or(strings.Join(rt.params, ", "), "none"))
		}
	}
	if job := raw.PathValue("job"); job != "" {
		if r.name.Job, err = proc.ParseJobID(job); err != nil {
			return nil, err
		}
	}
	rank, rankErr := number("the rank", raw.PathValue("rank"), 0, 0, math.MaxUint32)
	from, fromErr := number("from", r.query.Get("from"), 0, 0, math.MaxUint32)
	limit, limitErr := number("limit", r.query.Get("limit"), defaultLimit, 1, maxLimit)
	r.name.Rank, r.from, r.filter = proc.Rank(rank), from, api.Filter{Node: r.query.Get("node"), Limit: int(limit)}
	if states := r.query.Get("state"); states != "" {
		r.filter.States = strings.Split(states, ",")
	}
	return r, cmp.Or(rankErr, fromErr, limitErr)
}

func number(what, text string, absent, least, most uint64) (uint64, error) {
	if text == "" {
		return absent, nil
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s must be a number from %d to %d, not %q", what, least, most, text)
	}
	return n, nil
}

func one[T any](ask func(*request) (T, error)) func(http.ResponseWriter, *request) error {
	return func(w http.ResponseWriter, r *request) error {
		answer, err := ask(r)
		if err == nil {
			reply(w, http.StatusOK, answer)
		}
		return err
	}
}

// list answers with an array, and a Link to the next page if there is one.
func list[T any](ask func(*request) (api.Page[T], error)) func(http.ResponseWriter, *request) error {
	return func(w http.ResponseWriter, r *request) error {
		page, err := ask(r)
		for err == nil && page.More && len(page.Items) == 0 { // the filter has passed nothing so far
			r.from = page.Next
			page, err = ask(r)
		}
		if err != nil {
			return err
		}
		if page.More {
			r.query.Set("from", strconv.FormatUint(page.Next, 10))
			w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, r.URL.EscapedPath(), r.query.Encode()))
		}
		reply(w, http.StatusOK, append([]T{}, page.Items...))
		return nil
	}
}

func routes(q api.Queries) []route {
	filters := []string{"from", "limit", "state", "node"}
	return []route{
		{"/v1/status", nil, one(func(r *request) (api.Status, error) { return q.Status(r.Context(), transport.None{}) })},
		{"/v1/nodes", filters[:2], list(func(r *request) (api.Page[api.Node], error) { return nodePage(r.Context(), q, r.from, r.filter.Limit) })},
		{"/v1/jobs", append([]string{"order"}, filters...), list(func(r *request) (api.Page[api.Job], error) {
			order := cmp.Or(r.query.Get("order"), "oldest")
			if order != "oldest" && order != "newest" {
				return api.Page[api.Job]{}, fault.Invalid.Errorf("order must be oldest or newest, not %q", order)
			}
			return q.Jobs(r.Context(), api.JobQuery{From: proc.JobID(r.from), Newest: order == "newest", Filter: r.filter})
		})},
		{"/v1/jobs/{job}/procs", filters, list(func(r *request) (api.Page[api.Process], error) {
			return q.Processes(r.Context(), api.ProcessQuery{From: proc.Name{Job: r.name.Job, Rank: proc.Rank(r.from)}, Filter: r.filter})
		})},
		{"/v1/jobs/{job}/procs/{rank}", nil, one(func(r *request) (api.Process, error) {
			page, err := q.Processes(r.Context(), api.ProcessQuery{From: r.name, Only: true})
			if err != nil {
				return api.Process{}, err
			}
			return page.Items[0], nil
		})},
		{"/v1/events", filters[:2], list(func(r *request) (api.Page[api.Event], error) {
			return q.Events(r.Context(), api.EventQuery{From: r.from, Limit: r.filter.Limit})
		})},
		{"/v1/openapi.json", nil, one(func(*request) (json.RawMessage, error) { return openAPI, nil })},
		{"/healthz", nil, one(func(r *request) (health, error) {
			status, err := q.Status(r.Context(), transport.None{})
			if err == nil && status.Stale {
				err = fault.NoQuorum.Errorf("no head is in reach")
			}
			return health{true}, err
		})},
	}
}

type health struct {
	OK bool `json:"ok"`
}

func nodePage(ctx context.Context, q api.Queries, from uint64, limit int) (page api.Page[api.Node], err error) {
	page.Items, err = q.Nodes(ctx, transport.None{})
	page.Items = slices.DeleteFunc(page.Items, func(n api.Node) bool { return uint64(n.Vpid) < from })
	if page.More = len(page.Items) > limit; page.More {
		page.Items, page.Next = page.Items[:limit], uint64(page.Items[limit].Vpid)
	}
	return page, err
}

// API returns the read-only interface, with no authentication of its own.
func API(q api.Queries) *http.ServeMux {
	mux := http.NewServeMux()
	for _, rt := range routes(q) {
		mux.Handle("GET "+rt.path, rt)
	}
	return mux
}
