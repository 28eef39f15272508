package integration

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/transport"
)

// Each directory in fixtures is a stopped cluster's, as the code of its format
// wrote it. Every later version must open them all.
const fixtures = "testdata/formats"

var writeFixture = flag.Int("write-fixture", 0, "write the fixture of this stored format, which must be the current one; needs root")

// fixtureScript fills a cluster, before and after a recovery, so that its log
// and its checkpoint each have a snapshot and then entries of every kind.
const fixtureScript = `
fill() {
	for pair in $TYPED; do muster kv put --type ${pair%%=*} -- $1/${pair%%=*} ${pair#*=}; done
	muster kv put $1/deleted x
	muster kv del $1/deleted
	muster run -n 2 sh -c 'echo rank $MUSTER_RANK'
	muster run -n 1 sh -c 'echo sorry >&2; exit 3' || true
	printf 'ash\nbirch\ncedar\n' | muster farm --name $1 --each - -- sh -c 'echo {}; [ {} != birch ]' || true
}
muster up --local 1 --slots 2
fill early
muster down
muster recover
fill late
until grep -qs birch $MUSTER_DIR/launches/2/checkpoint-*[1-9]; do sleep 0.1; done
muster farm --detach --array 1-5 -- sh -c '[ {} = 1 ] || [ $MUSTER_DIR != /mnt/cluster ] || sleep 600; echo {}'
muster run --detach --after 7 -n 1 echo waited
until muster ps 7 | grep -q done; do sleep 0.1; done
muster down
`

const fixtureValues = "bytes=raw string=héllo bool=true int8=-128 int16=-32768 int32=-2147483648 int64=-9223372036854775808 " +
	"uint8=255 uint16=65535 uint32=4294967295 uint64=18446744073709551615 float32=1.5 float64=-0.1"

func TestWriteFixture(t *testing.T) {
	if *writeFixture == 0 {
		equal(t, "the current format has a fixture", exists(filepath.Join(fixtures, fmt.Sprint(fsm.Format))), true)
		return
	}
	if *writeFixture != fsm.Format {
		t.Fatalf("this code writes format %d", fsm.Format)
	}
	// The state records paths and the environment, so it is made under a mount of its own.
	c := newCluster(t)
	c.tool("install", "-D", executable("muster"), "bin/muster")
	c.tool("unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", `mount --bind . /mnt; cd /
		exec env -i PATH=/mnt/bin:/usr/bin:/bin HOME=/mnt TMPDIR=/mnt MUSTER_DIR=/mnt/cluster TYPED="$1" sh -ec "$0"`, fixtureScript, fixtureValues)

	written, target := os.DirFS(c.path("cluster")), filepath.Join(fixtures, fmt.Sprint(fsm.Format))
	check(t, os.RemoveAll(target))
	for _, pattern := range []string{
		"cluster.json", "stopped", "launches/2/beat", "launches/2/checkpoint-*",
		"nodes/*/identity.json", "nodes/*/spool/*", "nodes/*/raft-*/raft.*", "nodes/*/raft-*/snapshots/*/*",
	} {
		names, _ := fs.Glob(written, pattern)
		equal(t, "there is a "+pattern, len(names) > 0, true)
		for _, name := range names {
			data, err := fs.ReadFile(written, name)
			check(t, err)
			check(t, os.MkdirAll(filepath.Dir(filepath.Join(target, name)), 0o755))
			check(t, os.WriteFile(filepath.Join(target, name), data, 0o644))
		}
	}
}

func TestEveryStoredFormatOpensWhole(t *testing.T) {
	t.Parallel()
	formats, err := os.ReadDir(fixtures)
	check(t, err)
	for _, format := range formats {
		// Each source is tried without the other.
		for source, other := range map[string]string{"log": "launches", "checkpoint": "nodes/*/raft-*"} {
			t.Run(format.Name()+"/"+source, func(t *testing.T) {
				t.Parallel()
				c := newCluster(t)
				check(t, os.MkdirAll(c.dir, 0o700))
				check(t, os.CopyFS(c.dir, os.DirFS(filepath.Join(fixtures, format.Name()))))
				check(t, os.WriteFile(filepath.Join(c.dir, "secret"), []byte(transport.NewSecret().Reveal()), 0o600))
				c.tool("sh", "-c", `rm -r "$0"/`+other, c.dir)
				notes := c.try("up").expect(0).stderr
				equal(t, "the checkpoint was used", strings.Contains(notes, "resuming from the checkpoint"), source == "checkpoint")
				c.expectFixture()
			})
		}
	}
}

func (c *cluster) expectFixture() {
	for half, prefix := range []string{"early", "late"} {
		stored := map[string]entry{}
		for _, e := range decode[[]entry](c, "kv", "ls", prefix+"/") {
			stored[e.Key] = e
		}
		pairs := strings.Fields(fixtureValues)
		equal(c.t, "the keys in "+prefix, len(stored), len(pairs))
		for _, pair := range pairs {
			kind, value, _ := strings.Cut(pair, "=")
			equal(c.t, "the type", stored[prefix+"/"+kind].Type, kind)
			equal(c.t, "the "+kind, strings.TrimSpace(c.run("kv", "get", prefix+"/"+kind)), value)
		}
		id := func(n int) string { return fmt.Sprint(3*half + n) }
		c.try("attach", id(1)).expect(0).expectLines("rank 0", "rank 1")
		c.try("attach", id(2)).expect(3, "sorry")
		equal(c.t, "the farm", c.job(id(3)), job{ID: 3*half + 3, Name: prefix, Kind: "farm", State: "failed", Total: 3, Done: 2, Failed: 1})
		equal(c.t, "its output", c.run("logs", id(3)), "ash\nbirch\ncedar\n")
		equal(c.t, "its failed task", fmt.Sprint(c.tasks(id(3))[1].Input, c.tasks(id(3))[1].State), "[birch]failed")
	}
	c.try("attach", "8").expect(0).expectLines("waited")
	equal(c.t, "the farm that was under way", c.run("logs", "7"), seq(1, 5))
	equal(c.t, "the events go back to the start", strings.Contains(c.run("events"), "resumed from its checkpoint"), true)
	equal(c.t, "the next job", c.detach("true"), "9")
}
