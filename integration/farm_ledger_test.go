package integration

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// ledgerTask signs a shared file all the while that it runs, from a child in a
// session of its own. Appends are atomic, so the file's order is that of time.
const ledgerTask = `setsid sh -c 'until [ -e released ]; do echo "$MUSTER_TASK $MUSTER_ATTEMPT $MUSTER_NODE" >> ledger; sleep 0.05; done' & wait; echo "result $MUSTER_TASK"`

type signature struct {
	task, attempt int
	node          string
}

func (c *cluster) ledger() (signatures []signature) {
	for _, line := range lines(c.read("ledger")) {
		if fields := strings.Fields(line); len(fields) == 3 {
			task, _ := strconv.Atoi(fields[0])
			attempt, _ := strconv.Atoi(fields[1])
			signatures = append(signatures, signature{task, attempt, fields[2]})
		}
	}
	return signatures
}

// signers counts the tasks that have signed in that attempt.
func (c *cluster) signers(attempt int) int {
	tasks := map[int]bool{}
	for _, s := range c.ledger() {
		if s.attempt == attempt {
			tasks[s.task] = true
		}
	}
	return len(tasks)
}

// checkCutOff runs a task on each of four nodes, and has one of them cut off
// until its task runs elsewhere. cut returns what undoes it.
func checkCutOff(c *cluster, victim node, cut func() (undo func())) {
	c.t.Helper()
	id := strings.TrimSpace(c.run("farm", "--detach", "--array", "0-3", "--", "sh", "-c", ledgerTask))
	c.await("every task to sign", func() bool { return c.signers(0) == 4 })
	equal(c.t, "the victim has a task", len(c.jobProcesses(victim.Name)) > 0, true)

	undo := cut()
	c.await("the task to run elsewhere", func() bool { return c.signers(1) > 0 })
	undo()
	c.await("the old attempt to be killed", func() bool { return len(c.jobProcesses(victim.Name)) == 0 })
	c.awaitNode(victim.Name, "up")
	c.release()
	c.run("wait", id)

	latest := map[int]signature{}
	for _, s := range c.ledger() {
		if last, ok := latest[s.task]; ok && s != last && s.attempt <= last.attempt {
			c.t.Fatalf("%+v ran after %+v had begun", s, last)
		}
		latest[s.task] = s
	}
	equal(c.t, "logs", c.run("logs", id), "result 0\nresult 1\nresult 2\nresult 3\n")
	c.expectNoStrays()
}

func TestFrozenDaemonsTaskNeverRunsTwiceAtOnce(t *testing.T) {
	t.Parallel()
	c := up(t, 4, shortTimeout)
	victim := c.node(c.head())
	checkCutOff(c, victim, func() func() {
		c.freeze(victim.PID)
		return func() { c.signal(victim.PID, syscall.SIGCONT) }
	})
}

func TestPartitionedNodesTaskNeverRunsTwiceAtOnce(t *testing.T) {
	t.Parallel()
	c, network := newNetworkCluster(t, 4)
	network.startDaemons(c, shortTimeout)
	c.awaitVoters()
	victim := c.node(c.head())
	checkCutOff(c, victim, func() func() {
		network.cut(victim.Vpid)
		return func() { network.heal(victim.Vpid) }
	})
}
