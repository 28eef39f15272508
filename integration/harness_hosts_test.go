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

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func fileHas(path, text string) bool {
	data, _ := os.ReadFile(path)
	return strings.Contains(string(data), text)
}

// tool runs any program, which must succeed, and returns its stdout.
func (c *cluster) tool(name string, args ...string) string {
	c.t.Helper()
	return c.program(name, args...).start().wait().expect(0).stdout
}

// serve runs a server until the test ends.
func (c *cluster) serve(name string, args ...string) {
	c.t.Helper()
	server := c.program(name, args...).start()
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Log(server.describe())
		}
	})
}

// standIn puts a shell script first on the PATH of commands.
func (c *cluster) standIn(name, script string) {
	c.t.Helper()
	bin := filepath.Join(c.root, "bin")
	check(c.t, os.MkdirAll(bin, 0o700))
	// A file that this process had open for writing could be busy in another test's fork.
	c.program("install", "-m", "700", "/dev/stdin", filepath.Join(bin, name)).withInput([]byte("#!/bin/sh\n" + script + "\n")).start().wait().expect(0)
	c.env = append(c.env, "PATH="+bin+":"+executable("")+":"+os.Getenv("PATH"))
}

// onHosts returns the flags that start nodes of these names on this host's loopback.
func onHosts(names string) []string {
	return []string{"--host", names, "--slots", "2", "--iface", "lo", "--launcher", "env LAUNCHED_FOR={host}", shortTimeout}
}

// onDistantHosts is onHosts for nodes whose processes Muster cannot see from outside, as on real hosts.
func onDistantHosts(t testing.TB, names string) []string {
	t.Helper()
	needRoot(t)
	needTool(t, "unshare", "util-linux")
	return append(onHosts(names), "--launcher", "unshare --pid --fork --mount-proc env LAUNCHED_FOR={host}")
}

func (c *cluster) upWith(flags []string) result {
	c.t.Helper()
	return c.try(append([]string{"up"}, flags...)...)
}

// awaitUp waits until a cluster that something else is starting has so many nodes up.
func (c *cluster) awaitUp(nodes int) {
	c.t.Helper()
	c.await(fmt.Sprint(nodes, " nodes to be up"), func() bool {
		r := c.try("nodes", "--json")
		return r.status == 0 && len(slices.DeleteFunc(parse[[]node](c.t, r.stdout), func(n node) bool { return n.State != "up" || n.Stale })) == nodes
	})
}

func (c *cluster) expectUp(names string) {
	c.t.Helper()
	equal(c.t, "the nodes that are up", strings.Join(c.othersThan(), " "), names)
}

func signalAll(processes []process, signal syscall.Signal) {
	for _, p := range processes {
		_ = syscall.Kill(p.pid, signal) // it may have gone
	}
}

// musters returns the test's keepers, daemons and clients.
func (c *cluster) musters() []process {
	return slices.DeleteFunc(c.processes(), func(p process) bool { return filepath.Base(p.argv[0]) != "muster" })
}

func (c *cluster) awaitNoMusters() {
	c.t.Helper()
	c.await("all of Muster's processes to go", func() bool { return len(c.musters()) == 0 })
	c.expectNoStrays()
}

const sshdConf = `ListenAddress @ip
HostKey @work/key
AuthorizedKeysFile @work/key.pub
PidFile none
StrictModes no
UsePAM no
PermitUserRC no
SetEnv @variables
`

// newSSHCluster starts an sshd on each host of a network, and lists them in the
// file "hosts". Each has its own processes and, in host0 and so on, its own state
// and cache. The last host lacks the executable.
func newSSHCluster(t *testing.T, hosts int) (*cluster, *network) {
	t.Helper()
	needTool(t, "/usr/sbin/sshd", "openssh-server")
	needTool(t, "ssh", "openssh-client")
	needTool(t, "unshare", "util-linux")
	c, n := newNetworkCluster(t, hosts)
	state := filepath.Join(c.root, "state")
	check(t, os.Mkdir(state, 0o700))
	c.tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
	c.write("known_hosts", "* "+c.read("key.pub"))
	c.write("ssh_config", fmt.Sprintf("IdentityFile %s\nIdentitiesOnly yes\nUserKnownHostsFile %s\nUpdateHostKeys no\n", c.path("key"), c.path("known_hosts")))
	c.standIn("ssh", `PATH=${PATH#*:} exec ssh -F `+c.path("ssh_config")+` "$@"`)
	var hostfile string
	for i, h := range n.hosts {
		own := fmt.Sprint("host", i)
		check(t, os.Mkdir(c.path(own), 0o700))
		variables := fmt.Sprintf("%s=%s HOME=%[2]s TMPDIR=%s XDG_STATE_HOME=%s XDG_CACHE_HOME=%[4]s/cache", rootVariable, c.root, c.tmp(), state)
		c.write(own+".conf", strings.NewReplacer("@ip", h.ip, "@work", c.path(), "@variables", variables).Replace(sshdConf))
		script := fmt.Sprintf("hostname %s; mount --bind %[1]s %s; mount -t tmpfs none /run; mkdir /run/sshd; ", own, state)
		if i == hosts-1 {
			script += "mount --bind ssh_config " + executable("muster") + "; "
		}
		c.on(h).serve("unshare", "--uts", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script+"exec /usr/sbin/sshd -D -e -f "+c.path(own+".conf"))
		c.await("sshd to listen", func() bool { return c.on(h).tool("ss", "-Hltn") != "" })
		hostfile += h.ip + " slots=2\n"
	}
	c.write("hosts", hostfile)
	return c, n
}
