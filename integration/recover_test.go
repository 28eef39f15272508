package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestRecoverAfterMostVotersAreGone(t *testing.T) {
	t.Parallel()
	c := up(t, 5)
	c.try("recover").expect(125, "nothing to recover")
	c.run("kv", "put", "key", "kept")
	voters := c.status().Voters
	survivors := c.othersThan(voters...)
	c.run("status", "--via", survivors[1]) // so that a replica has the write
	c.killNodes(voters...)
	for _, gone := range append(voters, "../launches") {
		check(t, os.RemoveAll(filepath.Join(c.dir, "nodes", gone)))
	}
	c.try("recover").expect(0, "recovering from the copy on", "2 nodes are up", "are lost, if there were any")
	equal(t, "nodes", strings.Join(c.othersThan(), " "), strings.Join(survivors, " "))
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
	c.try("run", "--map-by", "ppr:1:node", "printenv", "MUSTER_NODE").expect(0).expectLines(survivors...)
}

// The checkpoint lags, so the last write can have come only from a surviving log.
func TestNothingAcknowledgedIsLostWithAMinorityWipedAfterAKill(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.await("a checkpoint", func() bool {
		beat, _ := os.ReadFile(filepath.Join(c.dir, "launches", "1", "beat"))
		return strings.Contains(string(beat), "node2")
	})
	checkpoints, _ := filepath.Glob(filepath.Join(c.dir, "launches", "1", "checkpoint-*"))
	checkpoint := slices.Max(checkpoints)
	early, err := os.ReadFile(checkpoint)
	check(t, err)
	c.run("kv", "put", "key", "last")
	c.killNodes("node0", "node1", "node2")
	check(t, os.WriteFile(checkpoint, early, 0o600))
	check(t, os.RemoveAll(filepath.Join(c.dir, "nodes", "node0")))
	c.try("up").expect(0, "and the log of node")
	equal(t, "the value", c.run("kv", "get", "key"), "last")
}

func TestRecoverPassesOverADamagedLog(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.run("kv", "put", "key", "kept")
	c.run("down")
	logs, _ := filepath.Glob(filepath.Join(c.dir, "nodes", "node[01]", "raft-*", "raft.db"))
	for _, log := range logs {
		check(t, os.WriteFile(log, make([]byte, 32<<10), 0o600))
	}
	c.try("recover").expect(0, "passed over the log of node0", "3 nodes are up")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}
