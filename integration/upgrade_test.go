package integration

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestRestartOnANewExecutableKeepsRanksRunning(t *testing.T) {
	t.Parallel()
	needMPI(t, "mpihold")
	compile(t, "muster-next", "env", "CGO_ENABLED=0", "go", "build", "-ldflags", "-s -X main.version=next", "-o", executable("muster-next"), "../cmd/muster")
	c := newCluster(t)
	installed := c.path("muster")
	c.tool("install", executable("muster"), installed)
	c.tool(installed, "up", "--local", "4", "--slots", "2")
	id, w := c.detach("mpihold", "0"), c.startWriter()
	ranks, before := c.awaitRunning(id), c.nodes()

	for script, cause := range map[string]string{"exit 1": "does not run", `echo '{"protocol": 1, "format": 99}'`: "format 99"} {
		c.write("unfit", "#!/bin/sh\n"+script)
		c.tool("install", "unfit", installed)
		c.try("node", "restart").expect(125, cause)
	}
	equal(t, "the daemon that refused", c.node("node0").PID, before[0].PID)

	c.tool("install", executable("muster-next"), installed)
	c.try("node", "restart", "node2").expect(0, "node2 runs version next")
	equal(t, "another node is upgraded", c.node("node1").Version == "next", false)
	w.awaitMore()
	c.run("node", "restart")
	for i, n := range c.nodes() {
		if n.Version != "next" || n.KeeperPID != before[i].KeeperPID || n.State != "up" {
			t.Errorf("%+v became %+v", before[i], n)
		}
	}
	w.awaitMore()
	w.stop()
	w.expectAllKept()
	if now := c.ranks(id); !slices.EqualFunc(ranks, now, func(a, b rank) bool { return a.PID == b.PID && alive(b.PID) }) {
		t.Errorf("the ranks were %+v, and are %+v", ranks, now)
	}
	c.expectUndisturbed(id)
	c.tryFarm("1-3", "echo {}").expect(0).expectLines("1", "2", "3")
}

func TestNewerDirectoriesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"cluster.json", "nodes/node0/identity.json"} {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			c := up(t, 1)
			c.run("kv", "put", "key", "kept")
			c.run("down")
			path := filepath.Join(c.dir, file)
			original, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, []byte(`{"epoch": "of another type", "format": 99}`), 0o600))
			for _, command := range []string{"up", "recover"} {
				c.try(command).expect(125, filepath.Dir(path), "format 99", "newer version")
			}
			check(t, os.WriteFile(path, original, 0o600))
			c.run("up")
			equal(t, "the value", c.run("kv", "get", "key"), "kept")
		})
	}
}
