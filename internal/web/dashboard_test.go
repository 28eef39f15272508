package web

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/proc"
)

func TestDashboardAccess(t *testing.T) {
	handler, entry := Dashboard(Source{Why: func(context.Context, proc.Name) ([]string, error) { return []string{"private"}, nil }})
	_, token, _ := strings.Cut(entry, "=")
	expect := func(status int, method, url, bearer string) *httptest.ResponseRecorder {
		t.Helper()
		r, w := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+bearer)
		if handler.ServeHTTP(w, r); w.Code != status {
			t.Errorf("%s %s: got %d, want %d: %s", method, url, w.Code, status, w.Body)
		}
		return w
	}
	const base, why = "http://127.0.0.1:1", "/v1/jobs/1/why"
	if page := expect(http.StatusOK, "GET", base+"/", ""); !strings.Contains(page.Header().Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("the page's headers are %v", page.Header())
	}
	expect(http.StatusUnauthorized, "GET", base+why, "")
	expect(http.StatusUnauthorized, "GET", base+why, token)
	expect(http.StatusUnauthorized, "POST", base+"/session", "wrong")
	expect(http.StatusForbidden, "POST", "http://rebound.example:1/session", token)
	var session struct{ Secret string }
	if err := json.Unmarshal(expect(http.StatusOK, "POST", base+"/session", token).Body.Bytes(), &session); err != nil {
		t.Fatal(err)
	}
	expect(http.StatusUnauthorized, "POST", base+"/session", token)
	for _, host := range []string{base, "http://localhost:8080", "http://[::1]:1"} {
		expect(http.StatusOK, "GET", host+why, session.Secret)
	}
	expect(http.StatusForbidden, "GET", "http://localhost.example"+why, session.Secret)
	expect(http.StatusBadRequest, "GET", base+"/v1/jobs?order=best", session.Secret)
}

func TestDashboardBoundsEndlessOutput(t *testing.T) {
	source := Source{Logs: func(_ context.Context, _ proc.Name, stdout, _ io.Writer) (err error) {
		for line := make([]byte, 1000); err == nil; {
			_, err = stdout.Write(line)
		}
		return err
	}}
	out, err := source.output(t.Context(), proc.Name{})
	if err != nil || len(out.Stdout.Text) != outputKept || out.Stdout.Skipped > outputRead || out.Cut == "" {
		t.Errorf("kept %d, skipped %d, cut by %q, error %v", len(out.Stdout.Text), out.Stdout.Skipped, out.Cut, err)
	}
}

func TestDashboardThroughputFromASample(t *testing.T) {
	// Half the tasks end at 1,000 a second, and the rest at 500.
	const half, start = 500_000, api.Instant(time.Hour)
	end := func(rank int) api.Instant { return start + api.Instant(rank+1+max(rank+1-half, 0))*1e6 }
	var asked atomic.Int64
	source := Source{Queries: api.Queries{
		Jobs: func(context.Context, api.JobQuery) (api.Page[api.Job], error) {
			return api.Page[api.Job]{Items: []api.Job{{Total: 2 * half, Done: 2 * half, Started: start, Ended: end(2*half - 1)}}}, nil
		},
		Processes: func(_ context.Context, q api.ProcessQuery) (api.Page[api.Process], error) {
			asked.Add(1)
			return api.Page[api.Process]{Items: []api.Process{{State: "done", Ended: end(int(q.From.Rank))}}}, nil
		},
	}}
	got, err := source.throughput(t.Context(), 1)
	if err != nil || len(got.Rates) != maxIntervals || asked.Load() != sampledTasks {
		t.Fatalf("got %v and %v, from %d tasks", got, err, asked.Load())
	}
	for i, rate := range got.Rates {
		want := 500.0
		if i < maxIntervals/3 {
			want = 1000
		}
		if math.Abs(rate-want) > 5 {
			t.Errorf("interval %d has the rate %.0f, want %.0f", i, rate, want)
		}
	}
}
