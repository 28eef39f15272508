package integration

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

// awaitCheckpoint waits until the latest checkpoint holds some text, and returns its path and bytes.
func (c *cluster) awaitCheckpoint(text string) (path string, data []byte) {
	c.t.Helper()
	c.await("a checkpoint with "+text, func() bool {
		paths, _ := filepath.Glob(filepath.Join(c.dir, "launches", "*", "checkpoint-*[0-9]"))
		if len(paths) == 0 {
			return false
		}
		path = slices.Max(paths)
		data, _ = os.ReadFile(path)
		return fileHas(path, text) && exists(filepath.Join(filepath.Dir(path), "beat"))
	})
	return path, data
}

func TestWokenHeadOfAnOldEpochAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.upWith(onDistantHosts(t, "a")).expect(0)
	old, connection := c.processes(), c.dial("a")
	_, err := connection.Put(t.Context(), "key", []byte("before"))
	check(t, err)
	c.awaitCheckpoint("before")
	signalAll(old, syscall.SIGSTOP)
	c.upWith(onHosts("x")).expect(0, "resuming from the checkpoint")
	c.run("kv", "put", "key", "after")

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	written, read := make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := connection.Put(ctx, "late", nil)
		written <- err
	}()
	go func() {
		_, err := connection.Get(ctx, "key")
		read <- err
	}()
	signalAll(old, syscall.SIGCONT)
	equal(t, "the old head acknowledged a write", <-written == nil, false)
	equal(t, "the old head answered a read", <-read == nil, false)
	awaitGone(c, old)
}

func TestTakeoverWaitsForAHeadThatDownCouldNotReach(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.upWith(onDistantHosts(t, "a")).expect(0)
	old, w := c.processes(), c.startWriter()
	w.awaitMore()
	c.awaitCheckpoint("key/0")
	check(t, os.Remove(filepath.Join(c.dir, "nodes", "a", "identity.json"))) // its log is out of reach too
	// This is all that `down` can do to a node that does not answer.
	check(t, os.Remove(filepath.Join(c.dir, "contacts", "a")))
	check(t, os.WriteFile(filepath.Join(c.dir, "stopped"), []byte("1\n"), 0o600))
	c.upWith(onHosts("x")).expect(0, "resuming from the checkpoint")
	awaitGone(c, old)
	w.stop()
	w.expectAllKept()
}

func TestNewHostsAmongReturningVotersKeepTheirOrder(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.upWith(onHosts("a,b,c")).expect(0)
	c.run("down")
	c.upWith(onHosts("z,y,x,w,v,a,b,c")).expect(0)
	c.expectUp("a b c z y x w v")
	c.run("down")
	c.upWith(onHosts("z,y,x,w,v,a,b,c,e,d")).expect(0)
	c.expectUp("a b c z y x w v e d")
	equal(t, "the last vpid", c.node("d").Vpid, 9)
}
