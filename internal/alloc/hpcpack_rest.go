package alloc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// The API is HPC Pack 2019's, version 2020-01-01.6.0, as published in
// github.com/Azure/hpcpack-rest-api-spec.
const (
	hpcPackPath     = "/hpc/cluster/nodes"
	hpcPackTimeout  = 30 * time.Second
	hpcPackMaxReply = 64 << 20
	hpcPackUser     = "MUSTER_HPCPACK_USER"
	hpcPackPassword = "MUSTER_HPCPACK_PASSWORD"
)

// clusterNode is the part of the API's Node that matters here.
type clusterNode struct {
	Name   string
	State  string
	Health string
	Cores  int
}

func (n clusterNode) usable() bool {
	return strings.EqualFold(n.State, "Online") && strings.EqualFold(n.Health, "OK") && n.Cores > 0
}

// hpcPackServiceNodes returns the nodes that are online, healthy and have
// cores. Inside a job it keeps to the job's nodes, and its share of their cores.
func hpcPackServiceNodes(ctx context.Context, address string, env environ) ([]Node, error) {
	job, err := hpcPackJobNodes(env)
	if err != nil && !errors.Is(err, errNoNodeList) {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, hpcPackTimeout)
	defer cancel()
	req, err := hpcPackRequest(ctx, address, env)
	if err != nil {
		return nil, err
	}
	listed, err := fetchClusterNodes(req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", req.URL, err)
	}
	nodes, err := usableNodes(listed, job)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", req.URL, err)
	}
	return nodes, nil
}

func usableNodes(listed []clusterNode, job []Node) ([]Node, error) {
	var t tally
	for _, n := range listed {
		if !n.usable() {
			continue
		}
		if _, err := t.add(Node{Name: n.Name, Slots: min(n.Cores, maxSlots)}); err != nil {
			return nil, err
		}
	}
	usable := newPool(t.nodes, "the reply")
	if usable == nil {
		return nil, fmt.Errorf("none of its %d nodes is online, healthy and has cores", len(listed))
	}
	if job == nil {
		return t.nodes, nil
	}
	job = slices.DeleteFunc(job, func(n Node) bool { return len(usable.fits(n.Name)) == 0 })
	if len(job) == 0 {
		return nil, errors.New("none of this job's nodes is online, healthy and has cores")
	}
	return job, nil
}

// hpcPackRequest never quotes a bad address, which might hold a password.
func hpcPackRequest(ctx context.Context, address string, env environ) (*http.Request, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	user, password := env(hpcPackUser), env(hpcPackPassword)
	switch {
	case strings.Contains(address, "@"):
		return nil, fmt.Errorf("put the login in %s and %s, not in the URL", hpcPackUser, hpcPackPassword)
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, errors.New("expected a URL such as https://HEADNODE")
	case user == "" && password != "":
		return nil, fmt.Errorf("%s is set but %s is not", hpcPackPassword, hpcPackUser)
	case user != "" && u.Scheme == "http" && !isLoopback(u.Hostname()):
		return nil, fmt.Errorf("a password is not sent to %s over plain http; use https", u.Host)
	}
	// People give the head node, the API's base or the whole path.
	base := strings.TrimSuffix(strings.TrimRight(u.Path, "/"), hpcPackPath)
	u.Path, u.RawPath = strings.TrimSuffix(base, "/hpc")+hpcPackPath, ""
	if job := env.get("CCP_JOBID"); job != "" {
		query := u.Query()
		query.Set("jobs", job)
		u.RawQuery = query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json") // it also speaks XML
	if user != "" {
		req.SetBasicAuth(user, password)
	}
	return req, nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func fetchClusterNodes(req *http.Request) ([]clusterNode, error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if req.URL.Scheme == "https" { // a proxy could read a plain request's password
		transport.Proxy = http.ProxyFromEnvironment
	}
	// Not a Client, whose redirects could take the password somewhere else.
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, statusError(resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, hpcPackMaxReply+1))
	if err != nil {
		return nil, fmt.Errorf("read the reply: %w", err)
	}
	if len(body) > hpcPackMaxReply {
		return nil, fmt.Errorf("the reply is larger than %d MiB", hpcPackMaxReply>>20)
	}
	var nodes []clusterNode
	if err := json.Unmarshal(body, &nodes); err != nil {
		return nil, fmt.Errorf("the reply is not a JSON list of nodes: %w", err)
	}
	return nodes, nil
}

// statusError leaves out the server's own words, which may echo the request.
func statusError(code int) error {
	hint := ""
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		hint = fmt.Sprintf("; check %s and %s", hpcPackUser, hpcPackPassword)
	case code == http.StatusNotFound:
		hint = "; this needs the REST service of HPC Pack 2019"
	case code/100 == 3:
		hint = "; redirects are not followed, so give the final URL"
	}
	return fmt.Errorf("the service answered %d %s%s", code, http.StatusText(code), hint)
}
