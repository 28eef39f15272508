package integration

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// reader is a client of the daemons' HTTP interface, with only the two files that it is meant to need.
type reader struct {
	t      testing.TB
	config *tls.Config
	token  string
}

func (c *cluster) reader(t testing.TB) reader { return readerOf(t, c.dir) }

func readerOf(t testing.TB, dir string) reader {
	authority, err := os.ReadFile(filepath.Join(dir, "ca.pem"))
	check(t, err)
	token, err := os.ReadFile(filepath.Join(dir, "read-token"))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return reader{t, &tls.Config{RootCAs: roots}, string(token)}
}

func (c *cluster) httpURL(node int) string {
	return decode[[]struct{ HTTP string }](c, "nodes")[node].HTTP
}

// get requires a status, and returns the body and the path of the next page.
func (r reader) get(url string, status int) (body, next string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, url, nil)
	check(r.t, err)
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	response, err := (&http.Transport{TLSClientConfig: r.config, DisableKeepAlives: true}).RoundTrip(request)
	check(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(r.t, err)
	equal(r.t, "the status of "+url+" with "+abridge(string(text)), response.StatusCode, status)
	next, _, _ = strings.Cut(strings.TrimPrefix(response.Header.Get("Link"), "<"), ">")
	return string(text), next
}

func TestHTTPAnswersFromAnyDaemon(t *testing.T) {
	t.Parallel()
	needC(t, "wireup")
	c := up(t, 4)
	c.command("farm", "--array", "0-24", "--", "sh", "-c", "echo $HIDDEN; [ $(($1 % 10)) != 3 ]", "sh", "{}").withEnv("HIDDEN=classified").start().wait().expect(1)
	c.run("run", "wireup")
	r, base := c.reader(t), c.httpURL(3)

	body, _ := r.get(base+"/v1/status", 200)
	equal(t, "answered by", parse[status](t, body).AnsweredBy, "node3")
	body, _ = r.get(base+"/v1/jobs/2/procs/7", 200)
	equal(t, "is local", parse[rank](t, body).IsLocal, true)
	var failed []int
	for next := "/v1/jobs/1/procs?state=failed&limit=2"; next != ""; {
		body, next = r.get(base+next, 200)
		for _, task := range parse[[]rank](t, body) {
			failed = append(failed, task.Rank)
		}
	}
	equal(t, "failed tasks", fmt.Sprint(failed), "[3 13 23]")
	for path, want := range map[string]string{
		"/v1/nodes?from=3": `"name":"node3"`, "/v1/jobs": `"kind":"farm"`, "/v1/events": "job 2 done", "/healthz": "true", "/v1/jobs/1/procs": `"input":["24"]`,
		"/metrics": `muster_tasks{state="failed"} 3`,
	} {
		if body, _ = r.get(base+path, 200); !strings.Contains(body, want) || strings.Contains(body, "classified") {
			t.Errorf("%s lacks %s, or shows too much: %s", path, want, abridge(body))
		}
	}
	metrics, _ := r.get(c.httpURL(c.node(c.head()).Vpid)+"/metrics", 200)
	if all := lines(metrics); !slices.Contains(all, "muster_fence_seconds_count 1") || !slices.Contains(all, `muster_nodes{state="up"} 4`) || slices.Contains(all, "muster_commit_seconds_count 0") {
		t.Errorf("the head's metrics are wrong:\n%s", metrics)
	}

	needTool(t, "curl", "curl")
	c.program("curl", "-fsS", "--cacert", filepath.Join(c.dir, "ca.pem"), "--oauth2-bearer", r.token, base+"/healthz").start().wait().expect(0).expectLines(`{"ok":true}`)
}

func TestHTTPRefusesBadRequestsAndOutlivesTheQuorum(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.run("run", "true")
	r, base := c.reader(t), c.httpURL(2)
	for _, token := range []string{"", "wrong", r.token[1:]} {
		for _, path := range []string{"/v1/nodes", "/metrics", "/healthz", "/nowhere"} {
			if body, _ := (reader{t, r.config, token}).get(base+path, 401); strings.Contains(body, "node") {
				t.Errorf("without the token, %s shows %s", path, body)
			}
		}
	}
	for path, cause := range map[string]string{
		"/v1/jobs?limit=0": "limit must be", "/v1/jobs?state=asleep": "asleep", "/v1/jobs?node=n9": "n9", "/v1/status?x=1": "unknown",
		"/v1/jobs/one/procs": "one", "/v1/jobs/1/procs/-1": "the rank", "/v1/events?from=%zz": "malformed",
	} {
		if body, _ := r.get(base+path, 400); !strings.Contains(body, cause) {
			t.Errorf("%s: %s does not mention %q", path, body, cause)
		}
	}
	r.get(base+"/v1/jobs/9/procs", 404)
	r.get(base+"/v1/jobs/1/procs/6", 404)

	// A connection that has proved nothing reaches only HTTP, and stalling there delays nobody.
	stalled, err := tls.Dial("tcp", strings.TrimPrefix(base, "https://"), r.config)
	check(t, err)
	defer stalled.Close()
	_, err = io.WriteString(stalled, "GET /v1/no")
	check(t, err)
	claiming := r.config.Clone()
	claiming.NextProtos = []string{"muster"}
	if conn, err := tls.Dial("tcp", strings.TrimPrefix(base, "https://"), claiming); err == nil {
		_ = conn.Close()
		t.Error("the daemons' own protocol was served under the web certificate")
	}

	c.killNodes("node0", "node1")
	r.get(base+"/healthz", 503)
	body, _ := r.get(base+"/v1/jobs/1/procs/0", 200)
	equal(t, "stale", parse[rank](t, body).Stale, true)
}
