// Package etcd times Muster's key-value store and etcd's by turns. It is a
// module of its own, so that Muster does not depend on etcd.
package etcd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// store is three running members of either system, with default settings.
type store interface {
	// members returns the head, then the followers.
	members() []member
	stop()
}

type member struct {
	pids []int // the process that takes part in consensus, then any that goes with it
	dial func() connection
}

// connection is one client of one member.
type connection interface {
	put(ctx context.Context, key string, value []byte) error
	get(ctx context.Context, key string, stale bool) ([]byte, error)
	Close() error
}

var systems = []struct {
	name  string
	start func(*testing.B) store
}{{"muster", startMuster}, {"etcd", startEtcd}}

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "muster-bench-"); err == nil {
		defer os.RemoveAll(binDir)
		err = build("../..", "muster", "./cmd/muster")
	}
	if err == nil {
		err = build(".", "etcd", "go.etcd.io/etcd/server/v3")
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func build(module, name, pkg string) error {
	cmd := exec.Command("go", "build", "-o", filepath.Join(binDir, name), pkg)
	cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return nil
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
