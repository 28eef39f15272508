package integration

import (
	"crypto/md5"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // cannot fail
	return data
}

// md5sum returns the line that the program of that name prints for its stdin.
func md5sum(data []byte) string { return fmt.Sprintf("%x  -", md5.Sum(data)) }

// startFed starts the command, and returns the pipe to its stdin.
func (cmd *command) startFed() *os.File {
	t := cmd.cluster.t
	t.Helper()
	reader, writer, err := os.Pipe()
	check(t, err)
	defer reader.Close()
	t.Cleanup(func() { _ = writer.Close() })
	check(t, writer.SetWriteDeadline(time.Now().Add(patience)))
	cmd.withStdin(reader).start()
	return writer
}

func TestLargeStdinAcrossDaemonKills(t *testing.T) {
	c := up(t, 3)
	input := randomBytes(100_000_000)
	daemons := c.nodes()
	run := c.command("run", "-n", "1", "--host", "node2", "md5sum")
	pipe := run.startFed()
	// First the daemon that the client talks to, then the rank's.
	for i, victim := range []node{daemons[0], daemons[2], {}} {
		_, err := pipe.Write(input[i*len(input)/3 : (i+1)*len(input)/3])
		check(t, err)
		if victim.PID != 0 {
			c.signal(victim.PID, syscall.SIGKILL)
		}
	}
	check(t, pipe.Close())
	run.wait().expect(0).expectLines(md5sum(input))
}

func TestStdinGoesToOneRank(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	for flags, want := range map[string][]string{
		"":             {"0:hello", "1:", "2:"},
		"--stdin=1":    {"0:", "1:hello", "2:"},
		"--stdin=none": {"0:", "1:", "2:"},
	} {
		args := append(strings.Fields("run -n 3 --map-by node "+flags), "sh", "-c", `echo "$MUSTER_RANK:$(cat)"`)
		c.command(args...).withInput([]byte("hello")).start().wait().expect(0).expectLines(want...)
	}
}

func TestJobNeedNotReadItsStdin(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.program("sh", "-c", "yes | muster run -n 1 head -n 1").start().wait().expect(0).expectLines("y")
	silent := c.command("run", "-n", "1", "true")
	silent.startFed()
	silent.wait().expect(0)
}

func TestStdinIsReplayedAfterARestart(t *testing.T) {
	t.Parallel()
	c := up(t, 3, shortTimeout)
	input := randomBytes(5_000_000)
	run := c.command("run", "-n", "1", "--restarts", "1", "sh", "-c",
		`if [ $MUSTER_ATTEMPT = 0 ]; then head -c 2000000 > /dev/null; echo partly read; sleep 600; fi; md5sum`)
	run.withInput(input).start().awaitOutput("partly read", 1)
	c.killNodes("node0")
	run.wait().expect(0).expectLines("partly read", md5sum(input))
}

func TestStdinEndsWhenItsSenderIsKilled(t *testing.T) {
	t.Parallel()
	c := up(t, 1, shortTimeout)
	run := c.command("run", "-n", "1", "cat")
	fmt.Fprintln(run.startFed(), "hello")
	run.awaitOutput("hello", 1).signal(syscall.SIGKILL)
	c.try("attach", "1").expect(0, "closed stdin").expectLines("hello")
}
