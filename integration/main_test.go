// Package integration tests the muster executable on real processes, as a user
// would run it. Every cluster listens on loopback and lives in a temporary
// directory.
package integration

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
)

// suiteDir holds the executables, in bin, and a directory for each cluster.
var suiteDir string

func TestMain(m *testing.M) {
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		tearDown()
		os.Exit(1)
	}
	defer tearDown()
	m.Run()
	skips.print()
}

func setUp() (err error) {
	if suiteDir, err = os.MkdirTemp("", "muster-test-"); err != nil {
		return err
	}
	// Daemons have sessions of their own, so the terminal's interrupt misses them.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-interrupts
		tearDown()
		os.Exit(1)
	}()
	build := exec.Command("go", "build", "-o", executable("muster"), "../cmd/muster")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build muster: %w\n%s", err, out)
	}
	return nil
}

func tearDown() {
	if suiteDir != "" {
		killAllUnder(suiteDir)
		_ = os.RemoveAll(suiteDir)
	}
}

// executable returns the path of a program that the suite builds. Commands and
// ranks also find it by name, through PATH.
func executable(name string) string { return filepath.Join(suiteDir, "bin", name) }

// skipList records the tests that were skipped, by what they lacked.
type skipList struct {
	mu    sync.Mutex
	tests map[string][]string
}

var skips = skipList{tests: map[string][]string{}}

func (s *skipList) print() {
	for _, lacking := range slices.Sorted(maps.Keys(s.tests)) {
		fmt.Printf("SKIPPED for want of %s:\n", lacking)
		for _, name := range slices.Sorted(slices.Values(s.tests[lacking])) {
			fmt.Println("   ", name)
		}
	}
}

// skipWithout skips a test that this machine cannot run. In CI it fails instead.
func skipWithout(t testing.TB, lacking string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("needs %s, and nothing may be skipped with CI set", lacking)
	}
	skips.skip(t, lacking)
}

func (s *skipList) skip(t testing.TB, lacking string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tests[lacking] = append(s.tests[lacking], t.Name())
	t.Skip("needs " + lacking)
}

func needTool(t testing.TB, name, description string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		skipWithout(t, fmt.Sprintf("%s (%s)", description, name))
	}
}

func needRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		skipWithout(t, "root")
	}
}

// needC builds testdata/NAME.c, so that ranks can run NAME.
func needC(t testing.TB, name string) {
	t.Helper()
	needTool(t, "cc", "a C compiler")
	compile(t, name, "cc", "-O2", "-o", executable(name), "testdata/"+name+".c")
}

// needMPI is needC with MPICH, even where the default mpicc is another library's.
func needMPI(t testing.TB, name string) {
	t.Helper()
	needTool(t, "mpicc.mpich", "MPICH")
	compile(t, name, "mpicc.mpich", "-O2", "-o", executable(name), "testdata/"+name+".c")
}

// needGo builds the package testdata/NAME, so that ranks can run NAME.
func needGo(t testing.TB, name string) {
	t.Helper()
	compile(t, name, "env", "CGO_ENABLED=0", "go", "build", "-o", executable(name), "./testdata/"+name)
}

var compilations sync.Map // of func() ([]byte, error), by program

func compile(t testing.TB, name string, argv ...string) {
	t.Helper()
	once, _ := compilations.LoadOrStore(name, sync.OnceValues(exec.Command(argv[0], argv[1:]...).CombinedOutput))
	if out, err := once.(func() ([]byte, error))(); err != nil {
		t.Fatalf("build %s: %v\n%s", name, err, out)
	}
}
