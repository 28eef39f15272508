package integration

import (
	"flag"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
)

var stress = flag.Bool("stress", false, "run the tests that take the whole machine for a minute or so")

func needStress(t *testing.T) {
	if !*stress {
		t.Skip("run by `make stress`")
	}
}

// expectCalm returns what requires that there has been no election or loss since.
func (c *cluster) expectCalm() func() {
	term := c.status().Term
	return func() {
		c.t.Helper()
		equal(c.t, "the term", c.status().Term, term)
		c.expectNoLoss()
	}
}

func TestStressOfEveryCPU(t *testing.T) {
	needStress(t)
	const nodes = 5
	slots := 2 * runtime.NumCPU() // so ten tasks for each CPU
	c := up(t, nodes, "--slots", strconv.Itoa(slots))
	calm := c.expectCalm()
	id := c.farm(shell(fmt.Sprint("1-", nodes*slots), "until [ -e released ]; do :; done")...)
	c.awaitTasks(id, nodes*slots, 0)
	for end, i := time.Now().Add(time.Minute), 0; time.Now().Before(end); i++ {
		c.run("kv", "put", "key", "value", "--via", nodeName(i%nodes))
	}
	c.release()
	c.run("wait", id)
	calm()
}

// Every daemon matches the two farms' tasks while it applies one entry, for longer than the node timeout.
func TestStressOfAResubmission(t *testing.T) {
	needStress(t)
	c := up(t, 3, shortTimeout)
	calm, finish := c.expectCalm(), c.startEverywhere(3)
	for _, array := range []string{"1-9999999", "0-9999999"} {
		began := time.Now()
		c.farm("--name", "huge", "--array", array, "--after", "1", "echo", "{}")
		c.run("kv", "put", "key", "value")
		t.Logf("%s took %v", array, time.Since(began))
	}
	equal(t, "farms", strings.Count(c.run("jobs"), "huge"), 2)
	c.run("cancel", "3")
	finish()
	calm()
}

func TestStressOfOutput(t *testing.T) {
	needStress(t)
	flood(t, "timeout 30 yes $(printf %0100d 0); true")
}

// overload has many clients write at once, through every node, and requires that no daemon needs more than so much memory.
func overload(t *testing.T, clients, writes, size int, limitMiB float64) {
	c := up(t, 3)
	calm, value := c.expectCalm(), make([]byte, size)
	var writing sync.WaitGroup
	for i := range clients {
		g := c.dial(nodeName(i % 3))
		for range writes {
			writing.Go(func() {
				if _, err := g.Put(t.Context(), "key", value); err != nil {
					t.Error(err)
				}
			})
		}
	}
	writing.Wait()
	calm()
	for _, n := range c.nodes() {
		peak := numberAfter(t, procFile(n.PID, "status"), "VmHWM:") / 1024
		if t.Logf("%s peaked at %.0f MiB", n.Name, peak); peak > limitMiB {
			t.Errorf("that is over %.0f", limitMiB)
		}
	}
}

func TestStressOfLargeWrites(t *testing.T) {
	needStress(t)
	overload(t, 240, 1, 4<<20, 700)
}

func TestStressOfManyWrites(t *testing.T) {
	needStress(t)
	overload(t, 480, 64, 32<<10, 700)
}

func TestLargeWritesWaitForATurn(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	holder, err := connect.Open(t.Context(), clusterdir.Dir(c.dir), "")
	check(t, err)
	defer holder.Close()
	for turn := range uint64(4) {
		_, err := connect.Call(t.Context(), holder, api.AwaitTurn, turn)
		check(t, err)
	}
	large := c.command("kv", "put", "large", "-").withInput(make([]byte, 1<<20)).start()
	for range 20 {
		c.run("kv", "put", "small", "value")
	}
	equal(t, "the large write waits", large.running(), true)
	check(t, holder.Close())
	large.wait().expect(0)
}
