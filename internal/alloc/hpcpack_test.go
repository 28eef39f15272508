package alloc

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

const testLogin = `MUSTER_HPCPACK_USER=CORP\kim;MUSTER_HPCPACK_PASSWORD=sesame;`

// headNode serves getClusterNodes as the published API describes it.
func headNode(w http.ResponseWriter, r *http.Request) {
	const third = `{"Name":"CN3","State":"Online","Health":"OK","Cores":4}`
	user, password, _ := r.BasicAuth()
	switch {
	case r.Method != http.MethodGet || r.URL.Path != "/hpc/cluster/nodes":
		http.NotFound(w, r)
	case user != `CORP\kim` || password != "sesame":
		http.Error(w, "refused "+password, http.StatusUnauthorized)
	case r.Header.Get("Accept") != "application/json":
		_, _ = io.WriteString(w, "<ArrayOfNode/>")
	case r.URL.Query().Get("jobs") == "31":
		_, _ = io.WriteString(w, "["+third+"]")
	case r.URL.Query().Has("group"):
		_, _ = io.WriteString(w, "[]")
	default:
		_, _ = io.WriteString(w, `[
			{"Name":"HN","State":"Online","Health":"OK","Cores":8,"Sockets":1,"MemorySize":1024,"Location":null,"Groups":["HeadNodes"]},
			{"Name":"CN0","State":"Online","Health":"OK","Cores":null},
			{"Name":"CN1","State":"Draining","Health":"OK","Cores":4},
			{"Name":"CN2","State":"Online","Health":"Error","Cores":4},`+third+"]")
	}
}

func askService(ctx context.Context, t *testing.T, s Sources, want string) {
	t.Helper()
	got, err := Find(ctx, s)
	expect(t, show(got.Nodes), err, want)
	if err != nil && strings.Contains(err.Error(), "sesame") {
		t.Errorf("the password is in %q", err)
	}
}

func TestHPCPackService(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(headNode))
	defer server.Close()
	for _, c := range []struct{ path, env, host, want string }{
		{want: "HN=8 CN3=4"},
		{path: "/hpc/", want: "HN=8 CN3=4"},
		{path: "/hpc/cluster/nodes", host: "cn3:2", want: "CN3=2"},
		{env: "CCP_JOBID=31;CCP_NODES=Overflow", want: "CN3=4"},
		{env: "CCP_JOBID=31;CCP_NODES=2 CN2 2 CN3 2", want: "CN3=2"},
		{env: "CCP_NODES=1 CN2 2", want: "!none of this job's nodes"},
		{path: "?group=none", want: "!none of its 0 nodes"},
		{path: "/old", want: "!404"},
		{env: "MUSTER_HPCPACK_PASSWORD=sesame2", want: "!check MUSTER_HPCPACK_USER"},
		{env: "MUSTER_HPCPACK_USER=", want: "!MUSTER_HPCPACK_USER is not"},
		{env: "SLURM_JOB_ID=1", want: "!inside a Slurm job"},
	} {
		askService(t.Context(), t, Sources{Env: envOf(testLogin + c.env).get, HPCPack: server.URL + c.path, Host: c.host}, c.want)
	}
}

func TestHPCPackBadReplies(t *testing.T) {
	reply := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	for want, handler := range map[string]http.Handler{
		"!not a JSON list":  reply("<html>"),
		"!cannot start":     reply(`[{"Name":"-v","State":"Online","Health":"OK","Cores":1}]`),
		"!larger than":      reply(strings.Repeat(" ", hpcPackMaxReply+1)),
		"!are not followed": http.RedirectHandler("/elsewhere", http.StatusFound),
	} {
		server := httptest.NewServer(handler)
		askService(t.Context(), t, Sources{Env: envOf(testLogin).get, HPCPack: server.URL}, want)
		server.Close()
	}
}

func TestHPCPackSilentService(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	askService(ctx, t, Sources{Env: vars{}.get, HPCPack: server.URL}, "!deadline exceeded")
}

func TestHPCPackChecksTheCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(headNode))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	askService(t.Context(), t, Sources{Env: envOf(testLogin).get, HPCPack: server.URL}, "!certificate")
}

// These requests are built and never sent.
func TestHPCPackGuardsThePassword(t *testing.T) {
	for address, want := range map[string]string{
		"https://head.test":            "https://head.test/hpc/cluster/nodes",
		"http://[::1]:8080/hpc":        "http://[::1]:8080/hpc/cluster/nodes",
		"http://head.test":             "!over plain http",
		"http://localhost.head.test":   "!over plain http",
		"https://kim:sesame@head.test": "!not in the URL",
		"head.test":                    "!expected a URL",
	} {
		got := ""
		req, err := hpcPackRequest(t.Context(), address, envOf(testLogin).get)
		if err == nil {
			got = req.URL.String()
		} else if strings.Contains(err.Error(), "sesame") {
			t.Errorf("the password is in %q", err)
		}
		expect(t, got, err, want)
	}
}
