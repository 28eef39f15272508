package integration

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
)

// quickly is well below every timeout that a refusal might wrongly wait for.
const quickly = 2500 * time.Millisecond

// startBystander runs a job until the test ends, and requires that neither it
// nor any daemon was disturbed.
func (c *cluster) startBystander() (finish func()) {
	c.t.Helper()
	run := c.start("run", "-n", "1", "sh", "-c", "echo ready; "+untilReleased).awaitOutput("ready", 1)
	before := c.nodes()
	return func() {
		c.t.Helper()
		if after := c.nodes(); !slices.Equal(before, after) {
			c.t.Errorf("the nodes were %+v, and are %+v", before, after)
		}
		c.release()
		run.wait().expect(0)
	}
}

func TestBadInputIsRefusedByName(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	finish := c.startBystander()
	taken := c.node("node1").addr()
	for _, test := range []struct {
		command string
		status  int
		mention string
	}{
		{"status --via nowhere", 125, "nowhere"},
		{"run --host nowhere true", 125, "nowhere"},
		{"kv put key value --node nowhere", 125, "nowhere"},
		{"ps 99", 1, "job 99"},
		{"lookup 99.0", 1, "job 99"},
		{"lookup 1.7", 1, "rank 7"},
		{"logs 99", 1, "job 99"},
		{"logs 1.7", 1, "rank 7"},
		{"wait 99", 1, "job 99"},
		{"attach 99", 1, "job 99"},
		{"cancel 99", 1, "job 99"},
		{"signal 99 TERM", 1, "job 99"},
		{"signal 1.7 TERM", 1, "rank 7"},
		{"kv put key value --proc 99.0", 1, "job 99"},
		{"run --after 99 true", 125, "job 99"},
		{"lookup one.two", 125, "one"},
		{"signal 1 NOSUCH", 125, "NOSUCH"},
		{"run -n 7 true", 125, "6 slots"},
		{"run -n 0 true", 125, "-n"},
		{"run -n 99999999999 --oversubscribe true", 125, "ranks"},
		{"run -n 2 --stdin 2 true", 125, "rank 2"},
		{"run --map-by chance true", 125, "chance"},
		{"run --timeout soon true", 125, "soon"},
		{"run --restarts -1 true", 125, "restarts"},
		{"kv put " + strings.Repeat("k", 4097) + " value", 125, "4096"},
		{"farm --array 1 --retries 10001 true", 125, "10000"},
		{"up --local 1025 --dir other", 125, "1024"},
		{"up --local 1 --node-timeout 900ms --dir other", 125, "1s"},
		{"run", 125, "usage"},
		{"run --no-such-flag true", 125, "no-such-flag"},
		{"no-such-command", 125, "no-such-command"},
		{"kv put key 128 --type int8", 125, "int8"},
		{"kv put key 1 --type complex", 125, "complex"},
		{"fence", 125, "inside a rank"},
		{"up --local 3", 125, "already running"},
		{"up --local 0 --dir other", 125, "--local"},
		{"status --dir other", 125, "no cluster"},
		{"daemon --name node1 --listen 127.0.0.1:0", 125, "already running"},
		{"daemon --name ../escape --listen 127.0.0.1:0", 125, "../escape"},
		{"daemon --name spare --listen " + taken, 125, "in use"},
		{"daemon --name spare --listen 127.0.0.1:0 --dir other --join " + taken, 125, "secret"},
	} {
		r := c.try(strings.Fields(test.command)...)
		if r.status != test.status || !strings.Contains(r.stderr, test.mention) || len(lines(r.stderr)) != 1 {
			t.Errorf("status %d; want %d, and one line that mentions %q: %s", r.status, test.status, test.mention, r.cmd.describe())
		}
		r.expectWithin(quickly).expectLines()
	}
	c.command("kv", "put", "key", "-").withInput(make([]byte, maxValue+1)).start().wait().expect(125, "16 MiB")
	equal(t, "keys", c.run("kv", "ls"), "")
	equal(t, "jobs", len(decode[[]job](c, "jobs")), 1)
	finish()
}

func TestMalformedPMIFailsOnlyItsJob(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	finish := c.startBystander()
	for _, sender := range []string{"echo nonsense", "echo cmd=nonsense", "echo cmd=put key=only", "head -c 100000 /dev/zero"} {
		c.try("run", "-n", "1", "sh", "-c", sender+" >&$PMI_FD; sleep 600").expect(125, "rank 0", "PMI").expectWithin(quickly)
	}
	finish()
}

func TestStrayBytesOnThePort(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	finish := c.startBystander()
	addr := c.node(c.head()).addr()
	silent, err := net.Dial("tcp", addr)
	check(t, err)
	defer silent.Close()
	for _, data := range [][]byte{[]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), randomBytes(1000)} {
		conn, err := net.Dial("tcp", addr)
		check(t, err)
		defer conn.Close()
		check(t, conn.SetDeadline(time.Now().Add(quickly)))
		_, err = conn.Write(data)
		check(t, err)
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the daemon kept a connection open after %.20q", data)
		}
		packets, err := net.Dial("udp", addr)
		check(t, err)
		defer packets.Close()
		_, err = packets.Write(data)
		check(t, err)
	}
	c.run("kv", "put", "key", "value")
	finish()
}

func TestOversizedJobIsRefused(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	argv := slices.Repeat([]string{strings.Repeat("x", 64<<10)}, 128)
	_, err := c.dial("").Submit(t.Context(), client.RunSpec{Apps: []client.App{{Argv: argv, Ranks: 1}}})
	if err == nil || !strings.Contains(err.Error(), fmt.Sprint(8<<20)) {
		t.Errorf("got %v, want the limit", err)
	}
	equal(t, "jobs", c.run("jobs", "--json"), "[]\n")
}
