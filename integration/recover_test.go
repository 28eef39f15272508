package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/clusterdir"
)

// orphanReplicas returns a cluster whose only copies of a key are in the memory of two replicas.
func orphanReplicas(t *testing.T) (c *cluster, survivors []string) {
	c = up(t, 5)
	c.try("recover").expect(125, "nothing to recover")
	c.run("kv", "put", "key", "kept")
	voters := c.status().Voters
	survivors = c.othersThan(voters...)
	c.run("status", "--via", survivors[1]) // so that a replica has the write
	c.killNodes(voters...)
	for _, gone := range append(voters, "../launches") {
		check(t, os.RemoveAll(filepath.Join(c.dir, "nodes", gone)))
	}
	return c, survivors
}

func TestRecoverAfterMostVotersAreGone(t *testing.T) {
	t.Parallel()
	c, survivors := orphanReplicas(t)
	c.try("node", "add", "spare").expect(125, "no quorum", "muster recover")
	c.try("recover", "--min-nodes", "3").expect(125, "only 2 nodes")
	c.try("recover", "--local", "2", "--host", "node3").expect(125, "--local")
	c.try("recover").expect(0, "recovering from the copy on", "2 nodes are up", "are lost, if there were any")
	equal(t, "nodes", strings.Join(c.othersThan(), " "), strings.Join(survivors, " "))
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
	c.try("run", "--map-by", "ppr:1:node", "printenv", "MUSTER_NODE").expect(0).expectLines(survivors...)
}

func TestRecoveryThatFailsKeepsTheSurvivorsCopy(t *testing.T) {
	t.Parallel()
	c, _ := orphanReplicas(t)
	obstacle := filepath.Join(c.dir, "launches")
	check(t, os.WriteFile(obstacle, nil, 0o600))
	c.try("recover").expect(125, obstacle)
	c.awaitNoMusters()
	check(t, os.Remove(obstacle))
	again := c.try("recover", "--json").expect(0, "the copy rescued", "are lost")
	equal(t, "it prints the status", parse[status](t, again.stdout).Tolerates, 1)
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
	equal(t, "the copy is left", exists(filepath.Join(c.dir, "rescued-1")), false)
}

// upWithOutsiders starts node0, and the voters v1 and v2 with directories of their own.
func upWithOutsiders(t *testing.T) *cluster {
	c := up(t, 1, shortTimeout)
	for _, name := range []string{"v1", "v2"} {
		c.startDaemon(name, "--dir", c.copySecret(name), "--join", c.node("node0").addr())
		c.awaitNode(name, "up")
	}
	c.awaitVoters()
	return c
}

func (c *cluster) processesNamed(names ...string) []process {
	return slices.DeleteFunc(c.processes(), func(p process) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(p.argv, name) })
	})
}

func TestRecoverAsksNodesThatTheDirectoryDoesNotList(t *testing.T) {
	t.Parallel()
	c := upWithOutsiders(t)
	c.awaitCheckpoint(c.node("v2").addr())
	v1, v2, outside := c.processesNamed("v1"), c.node("v2"), filepath.Dir(filepath.Dir(c.node("v1").DataDir))
	c.killNodes("node0")
	c.await("a write that the directory lacks", func() bool { return c.try("kv", "put", "key", "late", "--dir", outside).status == 0 })
	c.run("status", "--dir", outside, "--via", "v1")
	c.try("recover").expect(125, "nothing to recover")
	c.freeze(v2.KeeperPID)
	c.kill(v2.PID)
	c.kill(v2.KeeperPID)
	c.await("no quorum", func() bool { return decode[status](c, "status", "--dir", outside).Stale })
	c.try("recover", "--local", "1").expect(0, "the copy on v1")
	equal(t, "the value", c.run("kv", "get", "key"), "late")
	awaitGone(c, v1)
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

func TestADamagedLogIsRefilled(t *testing.T) {
	t.Parallel()
	start := func([]byte) int { return 0 }
	needle := func(log []byte) int { return bytes.LastIndex(log, []byte("needle")) }
	for name, test := range map[string]struct {
		file string
		at   func(log []byte) int
	}{"its root": {"raft.db", start}, "an old value": {"raft.db", needle}, "its seal": {"raft.tail", start}, "the last value": {"raft.tail", needle}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := up(t, 3)
			value := "needle" + strings.Repeat("x", 20<<10)
			c.run("kv", "put", "key", value)
			if test.file == "raft.db" {
				c.grow().wait().expect(0) // which empties the tail
			}
			victim := c.node(c.head())
			c.freeze(victim.PID)
			logs, _ := filepath.Glob(filepath.Join(victim.DataDir, "raft-*", test.file))
			log, err := os.ReadFile(logs[0])
			check(t, err)
			clear(log[test.at(log):][:8<<10])
			log = bytes.ReplaceAll(log, []byte("needle"), []byte("noodle")) // bolt may hold older copies of the page
			check(t, os.WriteFile(logs[0], log, 0o600))
			c.signal(victim.PID, syscall.SIGKILL)

			c.await("the node to say so", func() bool {
				text, _ := os.ReadFile(filepath.Join(victim.DataDir, "daemon.log"))
				return bytes.Contains(text, []byte("log is damaged"))
			})
			c.await("the node to return", func() bool { return c.node(victim.Name).PID != victim.PID })
			c.awaitVoters()
			c.killNodes(c.othersThan(victim.Name)[0])
			equal(t, "its copy", c.run("kv", "get", "key", "--via", victim.Name), value)
		})
	}
}

func TestDamagedCheckpoint(t *testing.T) {
	t.Parallel()
	for name, logsSurvive := range map[string]bool{"with a log": true, "alone": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := up(t, 1)
			c.run("kv", "put", "early", "one")
			c.awaitCheckpoint("early")
			c.run("kv", "put", "middle", "needle")
			c.run("kv", "put", "late", "three")
			c.run("down")
			path, data := c.awaitCheckpoint("late")
			check(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte("needle"), []byte("noodle")), 0o600))
			if logsSurvive {
				c.upWith(onHosts("x")).expect(0, "damaged", "the log of node0")
				equal(t, "the values", c.run("kv", "get", "middle")+c.run("kv", "get", "late"), "needlethree")
				return
			}
			check(t, os.RemoveAll(filepath.Join(c.dir, "nodes")))
			c.upWith(onHosts("x")).expect(125, path, "damaged", "muster recover")
			c.try(append([]string{"recover"}, onHosts("x")...)...).expect(0, "damaged", "are lost")
			equal(t, "the value before the damage", c.run("kv", "get", "early"), "one")
			c.try("kv", "get", "middle").expect(1)
		})
	}
}

// Together the two are a majority of the old epoch, and they share no directory with the new.
func TestOldVotersThatReturnAfterARecoveryStop(t *testing.T) {
	t.Parallel()
	c := upWithOutsiders(t)
	c.run("kv", "put", "key", "kept")
	c.run("status", "--via", "node0")
	old := c.processesNamed("v1", "v2")
	signalAll(old, syscall.SIGSTOP)
	c.try("recover").expect(0, "1 node is up")
	c.run("down")
	c.run("recover") // a later epoch must still call on them
	signalAll(old, syscall.SIGCONT)
	awaitGone(c, old)
	c.expectUp("node0")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}

func TestVotersGivenUpLongAgoAreForgotten(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	addr := c.node("node1").addr()
	c.run("down")
	c.run("recover", "--local", "1")
	c.run("down")
	dir := clusterdir.Dir(c.dir)
	settings, err := dir.Settings()
	check(t, err)
	recovered := settings.Ousted[addr]
	settings.Ousted = map[string]int64{"@" + c.dir + "/recent": recovered, "@" + c.dir + "/old": recovered - int64(clusterdir.OustFor/time.Second)}
	check(t, dir.SaveSettings(settings))
	c.run("up")
	settings, err = dir.Settings()
	check(t, err)
	equal(t, "what is kept", fmt.Sprint(settings.Ousted), fmt.Sprint(map[string]int64{"@" + c.dir + "/recent": recovered}))
}
