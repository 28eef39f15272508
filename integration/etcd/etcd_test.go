package etcd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

type etcdStore struct {
	b       *testing.B
	servers []*exec.Cmd
	urls    []string // for clients
}

func startEtcd(b *testing.B) store {
	urls := freeURLs(b, 6)
	s, peers, dir := &etcdStore{b: b, urls: urls[:3]}, urls[3:], b.TempDir()
	b.Cleanup(s.stop)
	var cluster []string
	for i, peer := range peers {
		cluster = append(cluster, fmt.Sprintf("member%d=%s", i, peer))
	}
	for i, peer := range peers {
		name := fmt.Sprint("member", i)
		server := exec.Command(filepath.Join(binDir, "etcd"), "--name", name, "--data-dir", filepath.Join(dir, name),
			"--listen-client-urls", s.urls[i], "--advertise-client-urls", s.urls[i],
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", strings.Join(cluster, ","))
		server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		check(b, server.Start())
		s.servers = append(s.servers, server)
	}
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	for _, url := range s.urls {
		c := s.dial(url)
		check(b, errors.Join(putUntilAcknowledged(ctx, c), c.Close()))
	}
	return s
}

func freeURLs(b *testing.B, n int) (urls []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(b, err)
		defer listener.Close()
		urls = append(urls, "http://"+listener.Addr().String())
	}
	return urls
}

func (s *etcdStore) stop() {
	for _, server := range s.servers {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	s.servers = nil
}

func (s *etcdStore) dial(url string) etcdConnection {
	c, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
	check(s.b, err)
	return etcdConnection{c}
}

func (s *etcdStore) members() (members []member) {
	for i, url := range s.urls {
		c := s.dial(url)
		status, err := c.Status(s.b.Context(), url)
		check(s.b, errors.Join(err, c.Close()))
		at := len(members)
		if status.Leader == status.Header.MemberId {
			at = 0
		}
		members = slices.Insert(members, at, member{[]int{s.servers[i].Process.Pid}, func() connection { return s.dial(url) }})
	}
	return members
}

type etcdConnection struct{ *clientv3.Client }

func (c etcdConnection) put(ctx context.Context, key string, value []byte) error {
	_, err := c.Put(ctx, key, string(value))
	return err
}

func (c etcdConnection) get(ctx context.Context, key string, stale bool) ([]byte, error) {
	var options []clientv3.OpOption
	if stale {
		options = append(options, clientv3.WithSerializable())
	}
	reply, err := c.Get(ctx, key, options...)
	if err != nil || len(reply.Kvs) == 0 {
		return nil, err
	}
	return reply.Kvs[0].Value, nil
}
