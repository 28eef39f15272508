package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// buffer collects a command's output, and may be read while the command runs.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// command is a process that a test runs in its cluster's environment.
type command struct {
	*exec.Cmd
	cluster        *cluster
	stdout, stderr buffer
	exited         chan struct{}
	took           time.Duration // set before exited is closed
}

// program prepares any program; its Cmd may be changed before start.
func (c *cluster) program(name string, args ...string) *command {
	argv := inNamespace(c.netns, append([]string{name}, args...)...)
	cmd := &command{Cmd: exec.Command(argv[0], argv[1:]...), cluster: c, exited: make(chan struct{})}
	cmd.Dir, cmd.Env = c.path(), slices.Clone(c.env)
	cmd.Stdout, cmd.Stderr = &cmd.stdout, &cmd.stderr
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// command prepares a run of muster.
func (c *cluster) command(args ...string) *command { return c.program(executable("muster"), args...) }

// start runs muster in the background.
func (c *cluster) start(args ...string) *command {
	c.t.Helper()
	return c.command(args...).start()
}

// try runs muster to its end.
func (c *cluster) try(args ...string) result {
	c.t.Helper()
	return c.start(args...).wait()
}

// run runs muster, which must succeed, and returns its stdout.
func (c *cluster) run(args ...string) string {
	c.t.Helper()
	return c.try(args...).expect(0).stdout
}

// decode runs muster with --json added after the other arguments.
func decode[T any](c *cluster, args ...string) T {
	c.t.Helper()
	return parse[T](c.t, c.run(slices.Concat(args, []string{"--json"})...))
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, abridge(text))
	}
	return value
}

func (cmd *command) withStdin(stdin io.Reader) *command {
	cmd.Stdin = stdin
	return cmd
}

func (cmd *command) withInput(input []byte) *command { return cmd.withStdin(bytes.NewReader(input)) }

func (cmd *command) withEnv(variables ...string) *command {
	cmd.Env = append(cmd.Env, variables...)
	return cmd
}

// start starts the command, which is killed if it outlasts the test.
func (cmd *command) start() *command {
	t := cmd.cluster.t
	t.Helper()
	began := time.Now()
	check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // the status is in ProcessState
		cmd.took = time.Since(began)
		close(cmd.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-cmd.exited
	})
	return cmd
}

func (cmd *command) running() bool {
	select {
	case <-cmd.exited:
		return false
	default:
		return true
	}
}

func (cmd *command) signal(signal syscall.Signal) *command {
	cmd.cluster.t.Helper()
	check(cmd.cluster.t, cmd.Process.Signal(signal))
	return cmd
}

// terminate lets the command clear up after itself, if it is still running.
func (cmd *command) terminate() {
	_ = cmd.Process.Signal(syscall.SIGTERM)
	cmd.wait()
}

// awaitOutput waits until text has appeared on stdout so many times.
func (cmd *command) awaitOutput(text string, times int) *command {
	cmd.cluster.t.Helper()
	printed := func() bool { return strings.Count(cmd.stdout.String(), text) >= times }
	if within(patience, func() bool { return printed() || !cmd.running() }); !printed() {
		cmd.cluster.t.Fatalf("%q did not appear %d times: %s", text, times, cmd.describe())
	}
	return cmd
}

func (cmd *command) wait() result {
	cmd.cluster.t.Helper()
	select {
	case <-cmd.exited:
	case <-time.After(patience):
		cmd.cluster.t.Fatalf("still running after %v: %s", patience, cmd.describe())
	}
	return result{cmd, cmd.ProcessState.ExitCode(), cmd.stdout.String(), cmd.stderr.String()}
}

func (cmd *command) describe() string {
	return fmt.Sprintf("%q\nstdout: %s\nstderr: %s", cmd.Args[1:], abridge(cmd.stdout.String()), abridge(cmd.stderr.String()))
}

// result is how a command ended. The status is -1 if a signal killed it.
type result struct {
	cmd            *command
	status         int
	stdout, stderr string
}

// expect requires an exit status, and that stderr mentions some things.
func (r result) expect(status int, mentions ...string) result {
	t := r.cmd.cluster.t
	t.Helper()
	if r.status != status {
		t.Fatalf("exit status %d, want %d: %s", r.status, status, r.cmd.describe())
	}
	for _, text := range mentions {
		if !strings.Contains(r.stderr, text) {
			t.Errorf("stderr does not mention %q: %s", text, r.cmd.describe())
		}
	}
	return r
}

// expectLines requires these lines on stdout, in any order.
func (r result) expectLines(want ...string) result {
	t := r.cmd.cluster.t
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(lines(r.stdout))), slices.Sorted(slices.Values(want))) {
		t.Errorf("want the lines %q: %s", want, r.cmd.describe())
	}
	return r
}

// expectWithin requires that the command took no longer than limit.
func (r result) expectWithin(limit time.Duration) result {
	t := r.cmd.cluster.t
	t.Helper()
	if r.cmd.took > limit {
		t.Errorf("took %v, want at most %v: %s", r.cmd.took, limit, r.cmd.describe())
	}
	return r
}

func lines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func abridge(text string) string {
	const kept = 1000
	if len(text) <= 2*kept {
		return text
	}
	return fmt.Sprintf("%s[%d bytes]%s", text[:kept], len(text)-2*kept, text[len(text)-kept:])
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %s, want %s", what, abridge(fmt.Sprintf("%#v", got)), abridge(fmt.Sprintf("%#v", want)))
	}
}
