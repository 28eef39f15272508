package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"
)

const (
	patience = 10 * time.Second
	// roleVariable makes the test binary act as a supervisor of the owner that it
	// names; see actAsSupervisor.
	roleVariable = "CHILD_TEST_OWNER"
)

// supervisor is shared, and Pause affects all of it, so no test is parallel.
var supervisor *Supervisor

func TestMain(m *testing.M) {
	if owner := os.Getenv(roleVariable); owner != "" {
		actAsSupervisor(owner, os.Args[1], os.Args[2])
	}
	owner := uniqueOwner("tests")
	var err error
	if supervisor, err = NewSupervisor(owner); err != nil {
		panic(err)
	}
	code := m.Run()
	Sweep(owner)
	os.Exit(code)
}

// actAsSupervisor runs script as a job, and then does as mode says.
func actAsSupervisor(owner, mode, script string) {
	s, err := NewSupervisor(owner)
	if err != nil {
		panic(err)
	}
	files := []uintptr{0, 1, 2}
	if mode == "fork" {
		helper, err := s.StartHelper(Spec{Argv: []string{"sleep", "60"}})
		if err != nil {
			panic(err)
		}
		fmt.Println(helper.PID())
		for start := time.Now(); time.Since(start) < patience; {
			_, _ = s.Start(Spec{Argv: []string{"true"}})
		}
	}
	argv := []string{"bash", "-c", script}
	if mode == "signals" {
		argv = []string{"grep", "^Sig[BI]", "/proc/self/status"}
	}
	p, err := s.Start(Spec{Argv: argv, Files: files})
	if err != nil {
		panic(err)
	}
	<-p.Gone()
	os.Exit(0)
}

func uniqueOwner(name string) string { return fmt.Sprint(name, Self()) }

// script is a running bash script, with pipes to its input and from its output.
type script struct {
	Process
	t      *testing.T
	input  *os.File
	output *bufio.Reader
}

func startScript(t *testing.T, text string) *script {
	t.Helper()
	return startPiped(t, supervisor.Start, Spec{Argv: []string{"bash", "-c", text}})
}

func startPiped(t *testing.T, start func(Spec) (Process, error), spec Spec) *script {
	t.Helper()
	stdin, input, err := os.Pipe()
	must(t, err)
	output, stdout, err := os.Pipe()
	must(t, err)
	spec.Files = []uintptr{stdin.Fd(), stdout.Fd(), 2}
	p, err := start(spec)
	_, _ = stdin.Close(), stdout.Close()
	must(t, err)
	t.Cleanup(func() {
		p.Terminate(0)
		await(t, p.Gone(), "clean-up")
		_, _ = input.Close(), output.Close()
	})
	must(t, output.SetReadDeadline(time.Now().Add(patience)))
	return &script{Process: p, t: t, input: input, output: bufio.NewReader(output)}
}

func (s *script) say() {
	s.t.Helper()
	_, err := s.input.WriteString("\n")
	must(s.t, err)
}

func (s *script) line() string {
	s.t.Helper()
	line, err := s.output.ReadString('\n')
	must(s.t, err)
	return line[:len(line)-1]
}

// rest returns the output that remains once every writer has ended.
func (s *script) rest() string {
	s.t.Helper()
	text, err := io.ReadAll(s.output)
	must(s.t, err)
	return string(text)
}

// announced reads the pid that one of the script's processes prints.
func (s *script) announced() Identity {
	s.t.Helper()
	pid, err := strconv.Atoi(s.line())
	must(s.t, err)
	id, err := Identify(pid)
	must(s.t, err)
	s.t.Cleanup(func() { _ = id.Signal(syscall.SIGKILL) })
	return id
}

// sleeper is a command that prints its pid and stays for a minute.
const sleeper = `sh -c 'echo $$; exec sleep 60'`

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func await(t *testing.T, c <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-c:
	case <-time.After(patience):
		t.Fatalf("timed out waiting for %s", what)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func isStopped(pid int) bool {
	st, _ := readStat(pid)
	return member{procStat: st}.stopping()
}

func awaitStopped(t *testing.T, pid int) {
	t.Helper()
	eventually(t, "it has stopped", func() bool {
		st, _ := readStat(pid)
		return st.state == 'T'
	})
}

func pause(t *testing.T) {
	supervisor.Pause()
	t.Cleanup(supervisor.Resume)
}

// scanCount also waits for the supervisor to finish what it is doing.
func scanCount() int {
	supervisor.mu.Lock()
	defer supervisor.mu.Unlock()
	return supervisor.scans
}
