package integration

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
)

const (
	// patience bounds every wait. It is for a loaded machine, and measures nothing.
	patience = 45 * time.Second
	// shortTimeout is the --node-timeout of tests that wait for a node to be lost.
	shortTimeout = "--node-timeout=3s"
)

//go:embed testdata/loopback.env
var loopbackEnv string

// cluster is one test's private world: a working directory, a TMPDIR, and an
// XDG_STATE_HOME whose default cluster is the one that commands talk to.
type cluster struct {
	t    testing.TB
	root string
	dir  string // the cluster directory
	env  []string
	// netns is the network namespace in which commands run, if not the test's own.
	netns string
}

// newCluster starts nothing. When the test ends it stops the cluster, and fails
// the test if any process is left.
func newCluster(t testing.TB) *cluster {
	t.Helper()
	root, err := os.MkdirTemp(suiteDir, "")
	check(t, err)
	c := &cluster{t: t, root: root, dir: filepath.Join(root, "state", "muster", "default")}
	check(t, os.Mkdir(c.path(), 0o700))
	check(t, os.Mkdir(c.tmp(), 0o700))
	c.env = append(slices.DeleteFunc(lines(loopbackEnv), func(line string) bool { return line[0] == '#' }),
		rootVariable+"="+root, "HOME="+root, "TMPDIR="+c.tmp(), "XDG_STATE_HOME="+filepath.Join(root, "state"),
		"PATH="+executable("")+":"+os.Getenv("PATH"))
	// Two steps, run in reverse, so that the second follows even a fatal first.
	t.Cleanup(c.destroy)
	t.Cleanup(c.stop)
	return c
}

// up starts a cluster of local nodes, with two slots each unless flags say otherwise.
func up(t testing.TB, nodes int, flags ...string) *cluster {
	t.Helper()
	c := newCluster(t)
	c.run(append([]string{"up", "--local", strconv.Itoa(nodes), "--slots", "2"}, flags...)...)
	return c
}

func (c *cluster) stop() {
	if _, err := os.Stat(filepath.Join(c.dir, "secret")); err == nil {
		c.run("down")
	}
	if !within(5*time.Second, func() bool { return len(c.processes()) == 0 }) {
		c.t.Errorf("processes are left: %v", c.processes())
	}
}

func (c *cluster) destroy() {
	killAllUnder(c.root)
	if c.t.Failed() {
		for _, path := range c.logFiles() {
			text, _ := os.ReadFile(path)
			log := lines(string(text))
			c.t.Logf("the end of %s:\n%s", path, strings.Join(log[max(len(log)-20, 0):], "\n"))
		}
	}
	check(c.t, os.RemoveAll(c.root))
}

func (c *cluster) logFiles() []string {
	paths, _ := filepath.Glob(filepath.Join(c.dir, "nodes", "*", "daemon.log"))
	return paths
}

// logged reports whether any daemon's log has the text, since the head may change at any time.
func (c *cluster) logged(text string) bool {
	return slices.ContainsFunc(c.logFiles(), func(path string) bool { return fileHas(path, text) })
}

// path returns a path inside the directory in which commands, and so ranks, run.
func (c *cluster) path(elem ...string) string {
	return filepath.Join(c.root, "work", filepath.Join(elem...))
}

func (c *cluster) tmp() string { return filepath.Join(c.root, "tmp") }

func (c *cluster) write(name, text string) {
	c.t.Helper()
	check(c.t, os.WriteFile(c.path(name), []byte(text), 0o600))
}

// read returns a file of the working directory, or "" if it is not there.
func (c *cluster) read(name string) string {
	text, _ := os.ReadFile(c.path(name))
	return string(text)
}

// untilReleased is shell code that waits for [cluster.release].
const untilReleased = "until [ -e released ]; do sleep 0.05; done"

func (c *cluster) release() {
	c.t.Helper()
	c.write("released", "")
}

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	if !within(patience, holds) {
		c.t.Fatalf("waited %v for %s", patience, what)
	}
}

// dial returns a Go client of the named daemon, or with "" of any.
func (c *cluster) dial(via string) *client.Client {
	c.t.Helper()
	return dial(c.t, c.dir, via)
}

func dial(t testing.TB, dir, via string) *client.Client {
	t.Helper()
	connection, err := client.Dial(t.Context(), client.Config{Dir: dir, Via: via})
	check(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return connection
}

// These are not the product's own types, so that a renamed JSON field fails a test.
type (
	status struct {
		Head        string
		Term, Index uint64
		Voters      []string
		Tolerates   int
		AnsweredBy  string `json:"answered_by"`
		Stale       bool
	}
	node struct {
		Name, State, Role, Arch, URI string
		Version, Trouble             string
		Vpid, Slots, CPUs, PID       int
		KeeperPID                    int    `json:"keeper_pid"`
		DataDir                      string `json:"data_dir"`
		Stale                        bool
	}
	job struct {
		ID                                    int
		Name, Kind, State                     string
		Total, Pending, Running, Done, Failed int
	}
	rank struct {
		Job, Rank, Daemon, App, PID, Attempt int
		State, Node, Arch                    string
		LocalRank                            int  `json:"local_rank"`
		NodeRank                             int  `json:"node_rank"`
		IsLocal                              bool `json:"is_local"`
		ExitCode                             *int `json:"exit_code"`
		Stale                                bool
	}
)

// addr returns the HOST:PORT in the node's URI.
func (n node) addr() string {
	_, addr, _ := strings.Cut(n.URI, "tcp://")
	return addr
}

func nodeName(i int) string { return "node" + strconv.Itoa(i) }

func (c *cluster) status() status {
	c.t.Helper()
	return decode[status](c, "status")
}

func (c *cluster) nodes() []node {
	c.t.Helper()
	return decode[[]node](c, "nodes")
}

// node returns the named node, or the zero node if it has not joined.
func (c *cluster) node(name string) node {
	c.t.Helper()
	return find(c.nodes(), func(n node) bool { return n.Name == name })
}

// job returns a job, or the zero job if it has not been submitted.
func (c *cluster) job(id string) job {
	c.t.Helper()
	return find(decode[[]job](c, "jobs"), func(j job) bool { return strconv.Itoa(j.ID) == id })
}

func (c *cluster) ranks(id string) []rank {
	c.t.Helper()
	return decode[[]rank](c, "ps", id)
}

func find[T any](items []T, matches func(T) bool) (found T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return found
}

// detach submits a job with `run --detach`, and returns its id.
func (c *cluster) detach(args ...string) string {
	c.t.Helper()
	return strings.TrimSpace(c.run(append([]string{"run", "--detach"}, args...)...))
}

// head waits until there is a head, and names it.
func (c *cluster) head() (name string) {
	c.t.Helper()
	c.await("a head", func() bool {
		name = c.status().Head
		return name != ""
	})
	return name
}

// othersThan names the nodes that are up, but for those given.
func (c *cluster) othersThan(names ...string) (others []string) {
	c.t.Helper()
	for _, n := range c.nodes() {
		if n.State == "up" && !slices.Contains(names, n.Name) {
			others = append(others, n.Name)
		}
	}
	return others
}

func (c *cluster) awaitNode(name, state string) {
	c.t.Helper()
	c.await(fmt.Sprintf("%s to be %s", name, state), func() bool { return c.node(name).State == state })
}

// awaitVoters waits for three healthy voters, of which none is among the dead.
func (c *cluster) awaitVoters(dead ...string) {
	c.t.Helper()
	c.await("three healthy voters", func() bool {
		s := c.status()
		return s.Tolerates == 1 && !slices.ContainsFunc(s.Voters, func(name string) bool { return slices.Contains(dead, name) })
	})
}

// awaitRunning waits until all of a job's ranks have started, and returns them.
func (c *cluster) awaitRunning(id string) []rank {
	c.t.Helper()
	c.await("job "+id+" to run", func() bool {
		j := c.job(id)
		return j.State == "running" && j.Running == j.Total
	})
	return c.ranks(id)
}

// startDaemon runs `muster daemon` on loopback, with two slots.
func (c *cluster) startDaemon(name string, flags ...string) *command {
	c.t.Helper()
	daemon := c.start(append([]string{"daemon", "--name", name, "--listen", "127.0.0.1:0", "--slots", "2"}, flags...)...)
	c.t.Cleanup(func() {
		if daemon.terminate(); c.t.Failed() {
			c.t.Log(daemon.describe())
		}
	})
	return daemon
}
