package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	makeTest   = regexp.MustCompile(`(?m)^make test\b.*\n`)
)

// pageScript prepares to run a page's sh blocks in one shell, which stops at
// the first failure. A page keeps a command out by giving it another kind of block.
func (c *cluster) pageScript(page string) *command {
	c.t.Helper()
	text, err := os.ReadFile(page)
	check(c.t, err)
	var script string
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		script += makeTest.ReplaceAllString(block[1], "")
	}
	if script == "" || strings.Contains(script, "sudo ") {
		c.t.Fatalf("%s must have sh blocks, and they must not need sudo:\n%s", page, script)
	}
	return c.program("bash", "-euxo", "pipefail", "-c", script)
}

// goEnv keeps the user's caches and settings for a go command with the test's HOME.
func (c *cluster) goEnv() (env []string) {
	c.t.Helper()
	out, err := exec.Command("go", "env", "-json",
		"GOCACHE", "GOMODCACHE", "GOPATH", "GOENV", "GOFLAGS", "GOPROXY", "GOSUMDB", "GOTOOLCHAIN", "CGO_ENABLED").Output()
	check(c.t, err)
	for name, value := range parse[map[string]string](c.t, string(out)) {
		env = append(env, name+"="+value)
	}
	// Telemetry would start a process that outlives the command.
	c.program("go", "telemetry", "off").withEnv(env...).start().wait().expect(0)
	return env
}

// Not parallel, as it compiles.
func TestREADME(t *testing.T) {
	c := newCluster(t)
	// With PREFIX, a `make install` stays off the machine.
	script := c.pageScript("../README.md").withEnv(c.goEnv()...).withEnv("PREFIX=" + c.path())
	script.Dir = ".."
	script.start()
	within(5*time.Minute, func() bool { return !script.running() }) // the build cache may be cold
	script.wait().expect(0)
}

func TestGettingStarted(t *testing.T) {
	needTool(t, "mpicc.mpich", "MPICH")
	c := newCluster(t)
	// The default mpicc may be another library's.
	mpicc, err := exec.LookPath("mpicc.mpich")
	check(t, err)
	tools := t.TempDir()
	check(t, os.Symlink(mpicc, filepath.Join(tools, "mpicc")))
	script := c.pageScript("../docs/getting-started.md").withEnv("PATH=" + tools + ":" + executable("") + ":" + os.Getenv("PATH"))
	script.start().awaitOutput("rank 3 of 4", 1).wait().expect(0)
}
