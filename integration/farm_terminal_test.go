package integration

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestProgressBarKeepsToOneLineAndGoes(t *testing.T) {
	t.Parallel()
	needTool(t, "tmux", "a terminal")
	c := up(t, 1)
	tmux := func(args ...string) string {
		return c.program("tmux", append([]string{"-S", filepath.Join(c.root, "tmux")}, args...)...).start().wait().expect(0).stdout
	}
	awaitScreen := func(pattern string) {
		t.Helper()
		var screen string
		if !within(patience, func() bool {
			screen = strings.TrimSpace(tmux("capture-pane", "-p", "-J"))
			return regexp.MustCompile("^" + pattern + "$").MatchString(screen)
		}) {
			t.Fatalf("want %q on the screen:\n%s", pattern, screen)
		}
	}
	c.write("task", "until [ -e go$1 ]; do sleep 0.05; done; echo out $1")
	tmux("new-session", "-d", "-x", "45", "-y", "20", "muster farm --keep-order --array 1-3 sh task {}; cat")
	t.Cleanup(func() { tmux("kill-session") })
	c.write("go1", "")
	awaitScreen(`out 1\n1/3 done.*`) // only what ends after the client has seen the farm run gives a rate
	c.write("go2", "")
	awaitScreen(`out 1\nout 2\n2/3 done, 0 failed, [\d.]+/[sh], \w+ left.*`)
	c.write("go3", "")
	awaitScreen(`out 1\nout 2\nout 3\nmuster: Job 1 is done \(3 of 3 tasks done\)\.`)
}
