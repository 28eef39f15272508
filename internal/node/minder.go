package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

// minder restarts the daemon for as long as the keeper stays.
type minder struct {
	keeper     *keeper.Keeper
	supervisor *child.Supervisor
	name       string
	log        *slog.Logger
	// firstStart is how the first daemon's start went. One that cannot start
	// at all is the user's to fix, so it is not tried again.
	firstStart atomic.Pointer[string]
}

func newMinder(k *keeper.Keeper, supervisor *child.Supervisor, options daemon.Options, started func(), log *slog.Logger) *minder {
	m := &minder{keeper: k, supervisor: supervisor, name: options.Name, log: log}
	methodOptions.Handle(&k.Mux, func(context.Context, transport.None) (daemon.Options, error) { return options, nil })
	methodStarted.Handle(&k.Mux, func(_ context.Context, failure string) (transport.None, error) {
		if first := m.firstStart.CompareAndSwap(nil, &failure); first && failure == "" {
			started()
		} else if !first && failure != "" {
			log.Error("the daemon cannot start", "error", failure)
		}
		return transport.None{}, nil
	})
	return m
}

func (m *minder) mind() error {
	backoff := notify.Backoff{Max: steady}
	for {
		began := time.Now()
		exit, err := m.runDaemon()
		first := m.firstStart.Load()
		switch {
		case first != nil && *first != "":
			return errors.New(*first)
		case first == nil && exit.Signal == 0:
			return cmp.Or(err, fmt.Errorf("the daemon exited with status %d as it started", exit.Code))
		}
		select {
		case <-m.keeper.Left():
			return nil
		default:
		}
		m.log.Warn("the daemon has gone; starting another", "status", exit.Code, "error", err)
		if time.Since(began) > steady {
			backoff.Reset()
		}
		backoff.Pause(context.Background(), m.keeper.Left())
	}
}

func (m *minder) runDaemon() (child.Exit, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return child.Exit{}, err
	}
	process, err := m.supervisor.StartHelper(child.Spec{
		Argv: []string{Executable(), DaemonCommand, m.name}, Env: os.Environ(), Files: []uintptr{0, 1, 2, uintptr(fds[1])},
	})
	_ = syscall.Close(fds[1])
	link, linkErr := openLink(fds[0], &m.keeper.Mux)
	if linkErr == nil {
		defer link.Close()
	}
	if err != nil {
		return child.Exit{}, err
	}
	select {
	case <-process.Exited():
	case <-m.keeper.Left():
		process.Signal(syscall.SIGCONT) // in case it is frozen
		notify.Pause(context.Background(), farewell, process.Exited())
		process.Terminate(0)
		<-process.Exited()
	}
	return process.Exit(), linkErr
}

// Executable returns this program's path, where a newer version may have been
// installed, or if that has gone the program that is running.
func Executable() string {
	if path, err := os.Executable(); err == nil {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return "/proc/self/exe"
}

// openLink takes over one end of the socket between a keeper and its daemon.
func openLink(fd int, mux *transport.Mux) (*transport.Conn, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return transport.NewConn(conn, mux, 0), nil
}
