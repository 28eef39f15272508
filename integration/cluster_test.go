package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestUp(t *testing.T) {
	t.Parallel()
	for size, voters := range map[int]int{1: 1, 2: 1, 3: 3, 5: 3, 16: 5} {
		c := up(t, size)
		s, nodes := c.status(), c.nodes()
		if len(s.Voters) != voters || s.Tolerates != voters/2 || s.Stale || len(nodes) != size {
			t.Fatalf("%d nodes: the status is %+v and the nodes are %+v", size, s, nodes)
		}
		for i, n := range nodes {
			want := n
			want.Name, want.Vpid, want.State, want.Role, want.Slots, want.CPUs = nodeName(i), i, "up", "replica", 2, 2
			want.URI, want.DataDir = fmt.Sprintf("0.%d;tcp://%s", i, n.addr()), filepath.Join(c.dir, "nodes", n.Name)
			if n.Name == s.Head {
				want.Role = "head"
			} else if slices.Contains(s.Voters, n.Name) {
				want.Role = "voter"
			}
			equal(t, "node", n, want)
			equal(t, "answered_by", decode[status](c, "status", "--via", n.Name).AnsweredBy, n.Name)
		}
		c.run("down")
	}
}

func TestJSONHasTheFieldsThatScriptsRelyOn(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.run("run", "true")
	for command, fields := range map[string]string{
		"status":     "head term index voters tolerates answered_by stale",
		"nodes":      "name vpid state role slots cpus arch uri http pid keeper_pid data_dir",
		"jobs":       "id name kind state total pending running done failed",
		"ps 1":       "job rank state node daemon arch local_rank node_rank app is_local pid attempt exit_code stale",
		"lookup 1.0": "job rank state node daemon arch local_rank node_rank app is_local pid attempt exit_code stale",
	} {
		shown := decode[any](c, strings.Fields(command)...)
		if list, ok := shown.([]any); ok {
			shown = list[0]
		}
		for field := range strings.FieldsSeq(fields) {
			if _, ok := shown.(map[string]any)[field]; !ok {
				t.Errorf("%s lacks %q: %v", command, field, shown)
			}
		}
	}
}

func TestDownKeepsTheState(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.run("kv", "put", "key", "value")
	c.awaitRunning(c.detach("sleep", "600"))
	c.run("down")
	equal(t, "processes after down", len(c.processes()), 0)
	c.expectEmpty(c.tmp())
	c.try("down").expect(0, "not running")
	c.try("kv", "get", "key").expect(125, "no cluster")

	c.run("up")
	equal(t, "nodes", len(c.othersThan()), 3)
	equal(t, "value", c.run("kv", "get", "key"), "value")
	equal(t, "job", c.job("1").State, "cancelled")
	c.run("down")
	c.run("up", "--local", "4", "--slots", "1")
	c.try("run", "sh", "-c", "echo $MUSTER_NODE").expect(0).expectLines("node0", "node1", "node2", "node3")
}

func TestDownWithFrozenDaemonsAndNoQuorum(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.awaitRunning(c.detach("--grace", "200ms", "sh", "-c", elusive))
	for _, n := range c.nodes()[:2] {
		c.freeze(n.PID)
	}
	c.run("down")
	equal(t, "processes after down", len(c.processes()), 0)
}

func TestDownWhileUpIsStartingADaemon(t *testing.T) {
	t.Parallel()
	// A keeper waits a moment for the lock on its data, which holds it back here.
	c := up(t, 4)
	data := c.node("node3").DataDir
	c.run("down")
	lock, err := os.Open(filepath.Join(data, "lock"))
	check(t, err)
	defer lock.Close()
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	starting := c.start("up")
	var late process
	c.await("the keeper of node3", func() bool {
		late = find(c.processes(), func(p process) bool { return slices.Contains(p.argv, "node3") })
		return late.pid != 0
	})
	c.freeze(late.pid)
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_UN))
	c.await("the others to start", func() bool { return c.try("kv", "ls").status == 0 })

	c.run("down")
	_ = syscall.Kill(late.pid, syscall.SIGCONT) // `up` may have woken it already
	starting.wait().expect(125, "stopped")
	c.await("the latecomer to exit", func() bool { return len(c.processes()) == 0 })
}

func TestOnlyOneOfTwoUpsWins(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	first, second := c.start("up", "--local", "3"), c.start("up", "--local", "3")
	if first.wait().status != 0 {
		first, second = second, first
	}
	first.wait().expect(0)
	second.wait().expect(125, "already running")
	equal(t, "nodes", len(c.othersThan()), 3)
}

// expectEmpty requires that a directory holds nothing, if it exists.
func (c *cluster) expectEmpty(dir string) {
	c.t.Helper()
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		c.t.Errorf("%s holds %v", dir, entries)
	}
}
