package etcd

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/client"
)

type musterStore struct {
	b    *testing.B
	dir  string
	down sync.Once
}

func startMuster(b *testing.B) store { return startMusterNodes(b, "3") }

func startMusterNodes(b *testing.B, nodes string) store {
	s := &musterStore{b: b, dir: filepath.Join(b.TempDir(), "cluster")}
	b.Cleanup(s.stop)
	s.command("up", "--local", nodes)
	return s
}

func (s *musterStore) command(args ...string) {
	if out, err := exec.Command(filepath.Join(binDir, "muster"), append(args, "--dir", s.dir)...).CombinedOutput(); err != nil {
		s.b.Fatalf("muster %s: %v\n%s", args[0], err, out)
	}
}

func (s *musterStore) stop() { s.down.Do(func() { s.command("down") }) }

func (s *musterStore) dial(via string) musterConnection {
	c, err := client.Dial(s.b.Context(), client.Config{Dir: s.dir, Via: via})
	check(s.b, err)
	return musterConnection{c}
}

func (s *musterStore) members() (members []member) {
	c := s.dial("")
	defer c.Close()
	nodes, err := c.Nodes(s.b.Context())
	check(s.b, err)
	roles := []string{"head", "voter", "replica"}
	slices.SortFunc(nodes, func(a, b client.Node) int { return slices.Index(roles, a.Role) - slices.Index(roles, b.Role) })
	for _, node := range nodes {
		members = append(members, member{[]int{node.PID, node.KeeperPID}, func() connection { return s.dial(node.Name) }})
	}
	return members
}

type musterConnection struct{ *client.Client }

func (c musterConnection) put(ctx context.Context, key string, value []byte) error {
	_, err := c.Put(ctx, key, value)
	return err
}

func (c musterConnection) get(ctx context.Context, key string, stale bool) ([]byte, error) {
	var options []client.Option
	if stale {
		options = append(options, client.Stale())
	}
	entry, err := c.Get(ctx, key, options...)
	return entry.Value, err
}
