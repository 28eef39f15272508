package transport

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
)

// Local sockets are abstract: they leave no file behind, work when the cluster
// directory is on NFS, and put no limit on the length of its path. They have no
// permissions, so both ends ask the kernel who the other is.

func isLocal(addr string) bool { return strings.HasPrefix(addr, "@") }

// listenLocal picks a name that another user cannot have taken first.
func listenLocal() (net.Listener, error) { return net.Listen("unix", "@muster-"+rand.Text()) }

func dialLocal(ctx context.Context, addr string) (net.Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", addr)
	if err != nil {
		return nil, err
	}
	if err := checkOwner(conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func checkOwner(conn net.Conn) error {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	var peer *syscall.Ucred
	var peerErr error
	if err := raw.Control(func(fd uintptr) {
		peer, peerErr = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	}); err != nil {
		return err
	}
	if peerErr != nil {
		return peerErr
	}
	if int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("the other end of the local socket belongs to user %d", peer.Uid)
	}
	return nil
}
