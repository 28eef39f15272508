package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func (c *cluster) secret() string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, "secret"))
	check(c.t, err)
	return strings.TrimSpace(string(text))
}

func TestSecretStaysInItsFile(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.awaitRunning(c.detach("sleep", "600"))
	c.killDaemon(c.head())
	secret, secretFile := c.secret(), filepath.Join(c.dir, "secret")
	for _, p := range c.processes() {
		if strings.Contains(fmt.Sprint(p.argv, p.env), secret) {
			t.Errorf("%v has the secret in its arguments or environment", p)
		}
	}
	for _, command := range []string{"status", "nodes", "jobs"} {
		equal(t, command+" shows the secret", strings.Contains(c.run(command, "--json"), secret), false)
	}
	c.run("down")
	check(t, filepath.WalkDir(c.root, func(path string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); path != secretFile && strings.Contains(string(text), secret) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	}))
	for path, want := range map[string]fs.FileMode{c.dir: 0o700, secretFile: 0o600} {
		info, err := os.Stat(path)
		check(t, err)
		equal(t, "mode of "+path, info.Mode().Perm().String(), want.String())
	}
}

func TestLocalClusterListensOnlyOnLoopback(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.killDaemon("node1")
	sockets := map[string]bool{}
	for _, p := range c.processes() {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.pid))
		for _, path := range descriptors {
			target, _ := os.Readlink(path)
			sockets[target] = true
		}
	}
	const local, inode, loopback = 1, 9, "0100007F:" // as /proc/net has them
	seen := 0
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		for _, line := range lines(procFile(os.Getpid(), "net/"+table)) {
			if fields := strings.Fields(line); sockets["socket:["+fields[inode]+"]"] {
				if seen++; !strings.HasPrefix(fields[local], loopback) {
					t.Errorf("a %s socket is bound to %s", table, fields[local])
				}
			}
		}
	}
	if seen < 3 {
		t.Errorf("found only %d sockets", seen)
	}
}

const nobody = 65534

// asNobody runs a command as that user, who is let in as far as the executable.
func (cmd *command) asNobody() *command {
	for _, path := range []string{suiteDir, executable(""), executable("muster")} {
		check(cmd.cluster.t, os.Chmod(path, 0o755))
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

func TestAnotherUserIsKeptOut(t *testing.T) {
	needRoot(t)
	t.Parallel()
	c := up(t, 1)
	c.run("kv", "put", "key", "value")
	// Only what Muster made is left to stop the other user.
	for _, dir := range []string{c.root, c.path(), filepath.Join(c.root, "state"), filepath.Dir(c.dir)} {
		check(t, os.Chmod(dir, 0o755))
	}
	for _, args := range []string{"kv get key", "run true", "down"} {
		c.command(strings.Fields(args)...).asNobody().start().wait().expect(125, "permission denied").expectLines()
	}
	equal(t, "jobs", c.run("jobs", "--json"), "[]\n")
}

func TestAnotherClustersSecretOpensNothing(t *testing.T) {
	t.Parallel()
	c, other := up(t, 1), up(t, 1)
	finish := c.startBystander()
	dir := other.copySecret("mistaken")
	joiner := other.startDaemon("joiner", "--dir", dir, "--join", c.node("node0").addr())
	other.await("the joiner to say why it is refused", func() bool { return strings.Contains(joiner.stderr.String(), "secret") })
	joiner.terminate()
	finish()
}
