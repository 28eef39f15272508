package integration

import (
	"fmt"
	"strings"
	"testing"
)

const maxValue = 16 << 20

type entry struct {
	Key, Type, Value string
	Revision         uint64
	Deleted          bool
}

func TestTypedValues(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	for kind, value := range map[string]string{
		"string": "two\nlines", "bytes": "bytes", "bool": "true", "float32": "0.1", "float64": "-2.5",
		"int8": "-128", "int16": "-32768", "int32": "-2147483648", "int64": "-9223372036854775808",
		"uint8": "255", "uint16": "65535", "uint32": "4294967295", "uint64": "18446744073709551615",
	} {
		written := decode[entry](c, "kv", "put", "key", value, "--type", kind)
		equal(t, kind, c.run("kv", "get", "key"), value)
		equal(t, kind, decode[entry](c, "kv", "get", "key"), entry{Key: "key", Type: kind, Value: value, Revision: written.Revision})
	}
	c.run("kv", "put", "empty", "")
	equal(t, "an empty value", c.run("kv", "get", "empty"), "")
}

func TestListAndDelete(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	for _, key := range []string{"b/2", "a", "b/1", "c"} {
		c.run("kv", "put", key, "value")
	}
	equal(t, "all keys", c.run("kv", "ls"), "a\nb/1\nb/2\nc\n")
	equal(t, "a prefix", c.run("kv", "ls", "b/"), "b/1\nb/2\n")
	equal(t, "no keys", c.run("kv", "ls", "z", "--json"), "[]\n")
	c.run("kv", "del", "b/1")
	equal(t, "after del", c.run("kv", "ls", "b/"), "b/2\n")
	c.try("kv", "get", "b/1").expect(1, "not found").expectLines()
	c.try("kv", "del", "b/1").expect(1, "not found")
}

func TestCompareAndSet(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	first := strings.TrimSpace(c.run("kv", "put", "key", "first", "--if-revision", "0"))
	c.try("kv", "put", "key", "again", "--if-revision", "0").expect(1, "revision "+first)
	var rivals []*command
	for i := range 3 {
		rivals = append(rivals, c.start("kv", "put", "key", nodeName(i), "--if-revision", first, "--via", nodeName(i)))
	}
	winners := ""
	for i, rival := range rivals {
		if r := rival.wait(); r.status == 0 {
			winners += nodeName(i)
		} else {
			r.expect(1, "revision")
		}
	}
	c.try("kv", "del", "key", "--if-revision", first).expect(1, "revision")
	equal(t, "value", c.run("kv", "get", "key"), winners)
}

func TestScopesKeepKeysApart(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	c.awaitRunning(c.detach("-n", "2", "sleep", "600"))
	scopes := []string{"--via=node1", "--job=1", "--proc=1.0", "--proc=1.1", "--node=node0", "--node=node1"}
	for _, scope := range scopes {
		c.run("kv", "put", "key", "of "+scope, scope)
	}
	for _, scope := range scopes {
		equal(t, "value", c.run("kv", "get", "key", scope), "of "+scope)
		equal(t, "keys of "+scope, c.run("kv", "ls", scope), "key\n")
	}
}

func TestEveryDaemonReadsTheLatestWrite(t *testing.T) {
	t.Parallel()
	c := up(t, 5)
	for i := range 25 {
		c.run("kv", "put", "key", fmt.Sprint(i), "--via", nodeName(i%5))
		equal(t, "value", c.run("kv", "get", "key", "--via", nodeName(i/5)), fmt.Sprint(i))
	}
}

func TestLargestValue(t *testing.T) {
	c := up(t, 4)
	term := c.status().Term
	value := randomBytes(maxValue)
	c.command("kv", "put", "big", "-", "--via", "node3").withInput(value).start().wait().expect(0)
	expectEverywhere := func() {
		t.Helper()
		for i := range 4 {
			equal(t, "the value on "+nodeName(i), md5sum([]byte(c.run("kv", "get", "big", "--via", nodeName(i)))), md5sum(value))
		}
	}
	expectEverywhere()
	equal(t, "term", c.status().Term, term)

	value[0]++
	put := c.command("kv", "put", "big", "-")
	head, index := c.node(c.head()), c.status().Index
	put.withInput(value).start()
	c.await("the write to begin", func() bool { return c.status().Index > index })
	c.kill(head.PID)
	put.wait().expect(0)
	c.run("down")
	c.run("up")
	expectEverywhere()
}

func TestWatchAcrossFailovers(t *testing.T) {
	t.Parallel()
	c := up(t, 5)
	c.run("kv", "put", "key/earlier", "unseen")
	watch := c.start("kv", "watch", "key/", "--json")
	c.await("the watch to begin", func() bool { return strings.Contains(watch.stderr.String(), "watching") })
	c.run("kv", "put", "other", "unseen")
	w := c.startWriter()
	for i := range 4 {
		w.awaitMore()
		c.killDaemon(nodeName(i))
		w.awaitMore()
		c.killDaemon(c.head())
	}
	w.stop()
	c.run("kv", "del", "key/0")
	seen := lines(watch.awaitOutput(`"deleted":true}`, 1).stdout.String())
	equal(t, "changes", len(seen), len(w.acked)+1)
	for i, key := range w.acked[:min(len(w.acked), len(seen))] {
		if change := parse[entry](t, seen[i]); change.Key != key || change.Value != key {
			t.Fatalf("change %d is %+v, want a write of %s", i, change, key)
		}
	}
}
