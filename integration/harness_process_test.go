package integration

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// rootVariable marks every process that a test starts, and their descendants,
// with the test's directory. Nothing is signalled unless it bears that mark.
const rootVariable = "INTEGRATION_ROOT"

// process is a live process, as /proc shows it.
type process struct {
	pid     int
	argv    []string
	env     []string
	stopped bool
}

func (p process) String() string { return fmt.Sprintf("%d %q", p.pid, p.argv) }

func (p process) getenv(name string) string {
	for _, variable := range p.env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)) // empty once the process has gone
	return string(text)
}

// stateOf returns a process's state letter, or "" if there is no such process.
func stateOf(pid int) string {
	_, state, _ := strings.Cut(procFile(pid, "status"), "\nState:\t")
	return state[:min(len(state), 1)]
}

func alive(pid int) bool { return !slices.Contains([]string{"", "Z", "X"}, stateOf(pid)) }

// processesUnder returns the processes marked with root or a directory inside it.
func processesUnder(root string) (found []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p := process{pid: pid, env: strings.Split(procFile(pid, "environ"), "\x00")}
		if strings.HasPrefix(p.getenv(rootVariable)+"/", root+"/") {
			p.argv = strings.Split(strings.TrimSuffix(procFile(pid, "cmdline"), "\x00"), "\x00")
			p.stopped = stateOf(pid) == "T"
			found = append(found, p)
		}
	}
	return found
}

func killAllUnder(root string) {
	within(patience, func() bool {
		left := processesUnder(root)
		for _, p := range left {
			_ = syscall.Kill(p.pid, syscall.SIGKILL)
		}
		return len(left) == 0
	})
}

// within reports whether a condition comes to hold in the time given.
func within(limit time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// processes returns all that the test has started and is still running.
func (c *cluster) processes() []process { return processesUnder(c.root) }

// jobProcesses returns the ranks and their descendants on a node, or with "" on any.
func (c *cluster) jobProcesses(node string) []process {
	return slices.DeleteFunc(c.processes(), func(p process) bool {
		on := p.getenv("MUSTER_NODE")
		return on == "" || node != "" && on != node
	})
}

// expectNoStrays fails the test if anything that a job started is running now.
func (c *cluster) expectNoStrays() {
	c.t.Helper()
	if strays := c.jobProcesses(""); len(strays) > 0 {
		c.t.Errorf("job processes are still running: %v", strays)
	}
}

// signal sends a signal to one of the test's processes.
func (c *cluster) signal(pid int, signal syscall.Signal) {
	c.t.Helper()
	if !strings.Contains(procFile(pid, "environ"), rootVariable+"="+c.root+"\x00") {
		c.t.Fatalf("process %d is not one of this test's, or has gone", pid)
	}
	check(c.t, syscall.Kill(pid, signal))
}

func (c *cluster) freeze(pid int) {
	c.t.Helper()
	c.signal(pid, syscall.SIGSTOP)
	c.await("a process to stop", func() bool { return stateOf(pid) == "T" })
}

func (c *cluster) kill(pid int) {
	c.t.Helper()
	c.signal(pid, syscall.SIGKILL)
	c.await("a killed process to go", func() bool { return !alive(pid) })
}

// killDaemon kills a node's daemon, and returns once its successor has joined.
func (c *cluster) killDaemon(name string) {
	c.t.Helper()
	old := c.node(name).PID
	c.kill(old)
	c.await("a new daemon on "+name, func() bool { return c.node(name).PID != old })
}

// killNodes kills nodes as a power cut would: none of their processes sees another die.
func (c *cluster) killNodes(names ...string) {
	c.t.Helper()
	victims := slices.DeleteFunc(c.nodes(), func(n node) bool { return !slices.Contains(names, n.Name) })
	if len(victims) != len(names) {
		c.t.Fatalf("cannot kill %v: the cluster has only %v", names, victims)
	}
	for _, victim := range victims {
		c.freeze(victim.KeeperPID)
	}
	for _, victim := range victims {
		c.signal(victim.PID, syscall.SIGKILL)
	}
	for _, victim := range victims {
		c.await("a killed daemon to go", func() bool { return !alive(victim.PID) })
		c.kill(victim.KeeperPID)
		c.await("the ranks of "+victim.Name+" to go", func() bool {
			left := c.jobProcesses(victim.Name)
			for _, p := range left {
				_ = syscall.Kill(p.pid, syscall.SIGKILL)
			}
			return len(left) == 0
		})
	}
}
