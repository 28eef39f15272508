package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// sabotage is a bug, put at the start of one of the product's functions, and what a chaos run must make of it.
type sabotage struct {
	name, file, function, code string
	flags, finding             string
}

const (
	someWrites = `if len(op.Key) == 6 && op.Key[:5] == "once/" && op.Key[5] > '5' `
	briefly    = "--faults kill-daemon --count 2"
)

var sabotages = []sabotage{
	{"dropped write", "fsm/dstore.go", `\(op \*Put\) apply`, someWrites + `{ return Result{} }`, briefly, "the acknowledged write of once/"},
	{"doubled write", "fsm/dstore.go", `\(op \*Put\) apply`, someWrites + `{ s.dstore.put(op.Scope.path(op.Key), op.Value) }`, briefly, "took effect twice"},
	{"diverging replicas", "fsm/dstore.go", `\(op \*Put\) apply`, someWrites + `{ op.Value.Data = ownName }`, briefly, "has state"},
	{
		"stale read", "fsm/dstore.go", `\(s \*State\) Get`,
		`if found, ok := s.dstore.keys.Get(scope.path(key)); ok { first, _ := remembered.LoadOrStore(key, Item{Value: found.value}); return first.(Item), nil }`,
		briefly, "is not linearizable",
	},
	{"gap in a watch", "fsm/history.go", `\(h \*history\) add`, `if write.Revision%3 == 0 { write.Key = write.Key[:scopeSize] + "another" }`, briefly, "did not tell of each new key"},
	{"doubled result", "fsm/farm.go", `\(f \*Farm\) write`, `if r.Task == 2 { f.count(&r, 1) }`, briefly, "with 4 of 3 done"},
	{"lost output", "fsm/farm.go", `\(f \*Farm\) write`, `if r.Task == 2 { r.Effort.Output = Extent{} }`, briefly, "the output of job"},
	{"early fence", "client/fence.go", `Fence`, `return nil`, briefly, "let a rank through"},
	{"orphan", "internal/child/sweep.go", `Sweep`, `if os.Args[1] != "chaos" { return 0 }`, "--faults kill-node --count 2", "processes of jobs were left running"},
	{"no pause", "internal/child/pause.go", `\(s \*Supervisor\) Pause`, `return`, "--faults freeze-daemon --count 2 --node-timeout 3s", "had begun"},
}

// slowness is no bug: one daemon takes seconds over a write of the key that is its pid.
var slowness = sabotage{name: "slowness", file: "fsm/dstore.go", function: `\(op \*Put\) apply`, code: `if op.Key == string(ownName) { linger(6e9) }`}

// lateGrants has the head take three seconds over each lease, once there is a file named slow.
var lateGrants = sabotage{name: "late grants", file: "internal/head/roll.go", function: `\(r \*roll\) renew`, code: `if _, err := stat("slow"); err == nil { linger(3e9) }`}

const sabotageSwitch = `package %s

import ("fmt"; "os"; "sync"; "time")

var (
	sabotage   = os.Getenv("SABOTAGE")
	ownName    = fmt.Append(nil, os.Getpid())
	remembered sync.Map
	linger     = time.Sleep
	stat       = func(name string) (os.FileInfo, error) { return os.Stat(os.Getenv("HOME") + "/work/" + name) }
)
`

// buildSabotaged builds a muster that has whichever bug $SABOTAGE names. The sources stay as they are.
func buildSabotaged(t *testing.T) string {
	sources := map[string]string{}
	for _, s := range append(slices.Clone(sabotages), slowness, lateGrants) {
		path, err := filepath.Abs("../" + s.file)
		check(t, err)
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			check(t, err)
			sources[path] = string(text)
		}
		header := regexp.MustCompile(`(?m)^func ` + s.function + `\(.*\{$`).FindString(sources[path])
		if header == "" {
			t.Fatalf("%s no longer has the function %s", s.file, s.function)
		}
		sources[path] = strings.Replace(sources[path], header, fmt.Sprintf("%s\nif sabotage == %q { %s }", header, s.name, s.code), 1)
		sources[filepath.Join(filepath.Dir(path), "sabotage.go")] = fmt.Sprintf(sabotageSwitch, filepath.Base(filepath.Dir(path)))
	}
	dir, overlay := t.TempDir(), map[string]string{}
	for path, text := range sources {
		overlay[path] = filepath.Join(dir, fmt.Sprint(len(overlay), ".go"))
		check(t, os.WriteFile(overlay[path], []byte(text), 0o600))
	}
	plan, err := json.Marshal(map[string]any{"Replace": overlay})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "overlay.json"), plan, 0o600))
	compile(t, "sabotaged", "env", "CGO_ENABLED=0", "go", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", executable("sabotaged"), "../cmd/muster")
	return executable("sabotaged")
}

func TestTheAuditFindsBugsThatWereBuiltIn(t *testing.T) {
	t.Parallel()
	muster := buildSabotaged(t)
	for _, s := range sabotages {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			// This seed holds its first two faults until their nodes are lost.
			args := strings.Fields("chaos --json --local 3 --node-timeout 1500ms --seed 191 " + s.flags)
			run := newCluster(t).program(muster, args...).withEnv("SABOTAGE="+s.name).start().wait().expect(1, "the audit failed")
			findings := parse[chaosReport](t, run.stdout).Findings
			if !slices.ContainsFunc(findings, func(finding string) bool { return strings.Contains(finding, s.finding) }) {
				t.Errorf("%q is not among the findings %q", s.finding, findings)
			}
		})
	}
}

func TestNodeThatIsSlowOverOneEntryIsNotLost(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.program(buildSabotaged(t), "up", "--local", "3", shortTimeout).withEnv("SABOTAGE=slowness").start().wait().expect(0)
	finish, head := c.startEverywhere(3), c.head()
	slow := c.node(c.othersThan(head)[0])
	c.run("kv", "put", fmt.Sprint(slow.PID), "", "--via", head)
	asked := c.start("status", "--via", slow.Name)
	c.await("its lease to run out", func() bool { return c.paused(slow.Name) })
	asked.wait().expect(0)
	finish()
	c.expectNoLoss()
}

// The lease is four seconds. Counted from its grant, each would last until the next.
func TestLeaseRunsFromItsRequest(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.program(buildSabotaged(t), "up", "--local", "1", "--node-timeout=6s").withEnv("SABOTAGE=late grants").start().wait().expect(0)
	c.awaitRunning(c.detach("-n", "1", "sleep", "600"))
	c.write("slow", "")
	for range 2 {
		c.await("the lease to run out", func() bool { return c.paused("node0") })
		c.await("the rest of a late lease", func() bool { return !c.paused("node0") })
	}
	c.expectNoLoss()
}
