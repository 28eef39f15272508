package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/transport"
)

const (
	answerTime = 2 * time.Second
	// quietTime is how long jobs have to end while their last output can still be read.
	quietTime = 10 * time.Second
	// exitTime is how long a keeper that has been told to go may take.
	exitTime = time.Minute
)

// Down stops a cluster's jobs and nodes, with or without a quorum, and keeps
// its state. It reports whether any node was running.
func Down(ctx context.Context, dir clusterdir.Dir) (wasRunning bool, err error) {
	if _, err := dir.Secret(); errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("%w in %s", connect.ErrNoCluster, dir)
	}
	settings, err := dir.Settings()
	if err != nil {
		return false, err
	}
	var nodes []api.Node
	if wasRunning = Running(ctx, dir); wasRunning {
		var launch uint64
		launch, nodes = endJobs(ctx, dir)
		settings.Launch = max(settings.Launch, launch)
	}
	return wasRunning, halt(ctx, dir, settings.Launch, nodes)
}

// endJobs stops the jobs through the log, so that their end is recorded, and
// returns what it learnt of the cluster. Without a quorum the keepers end them.
func endJobs(ctx context.Context, dir clusterdir.Dir) (launch uint64, nodes []api.Node) {
	ctx, cancel := context.WithTimeout(ctx, quietTime)
	defer cancel()
	session, err := connect.Open(ctx, dir, "")
	if err != nil {
		return 0, nil
	}
	defer session.Close()
	status, err := connect.Call(ctx, session, api.GetStatus, transport.None{})
	nodes, _ = connect.Call(ctx, session, api.Nodes, transport.None{})
	if err == nil && !status.Stale {
		_, err = session.Commit(ctx, &fsm.Shutdown{})
		for quiet := false; err == nil && !quiet; {
			quiet, err = connect.Call(ctx, session, api.AwaitQuiet, transport.None{})
		}
	}
	return status.Launch, nodes
}

// halt stops every node that has a contact in dir, or is among others, but for those of later launches.
func halt(ctx context.Context, dir clusterdir.Dir, launch uint64, others []api.Node) error {
	secret, err := dir.Secret()
	if err = cmp.Or(err, dir.MarkStopped(launch)); err != nil {
		return err
	}
	contacts := slices.DeleteFunc(dir.Contacts(), func(c clusterdir.Contact) bool { return launch > 0 && c.Launch > launch })
	names := dir.ContactNames()
	for _, other := range others {
		if !slices.Contains(names, other.Name) && present(other) {
			contacts = append(contacts, clusterdir.Contact{Name: other.Name, Addr: other.Addr})
		}
	}
	dialer := transport.NewDialer(transport.TCP{}, secret, 0)
	errs := make([]error, len(contacts))
	var stopping sync.WaitGroup
	for i, contact := range contacts {
		stopping.Go(func() { errs[i] = stopNode(ctx, dir, secret, dialer, contact, api.Stop) })
	}
	stopping.Wait()
	return errors.Join(errs...)
}

type stopMethod = transport.Method[transport.None, transport.None]

func stopNode(ctx context.Context, dir clusterdir.Dir, secret transport.Secret, dialer *transport.Dialer, contact clusterdir.Contact, how stopMethod) error {
	told := tellStop(ctx, dialer, contact, how)
	if contact.Keeper.Local() {
		return awaitLocal(ctx, dir, contact, told, node.Owner(secret, contact.Name))
	}
	// The batch job may end with this command, so the node must have finished its checkpoint.
	soon, cancel := context.WithTimeout(ctx, quietTime)
	defer cancel()
	for backoff := (notify.Backoff{Max: 50 * time.Millisecond}); contact.Shared && told && backoff.Pause(soon, nil); {
		if left, err := dir.Contact(contact.Name); err != nil || left.Keeper != contact.Keeper {
			break
		}
	}
	// A node that is out of reach stops when it sees the mark, or has been alone for long.
	if !contact.Shared || !told {
		_ = dir.RemoveContact(contact.Name) // a leftover is only dialled in vain
	}
	return nil
}

// tellStop reports whether the daemon took the order. It waits for a remote one to go.
func tellStop(ctx context.Context, dialer *transport.Dialer, contact clusterdir.Contact, how stopMethod) bool {
	soon, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	link, err := connect.Dial(soon, dialer, contact)
	if err != nil {
		return false
	}
	conn := link.Calls(0)
	defer conn.Close()
	if _, err = how.Call(soon, conn, transport.None{}); err == nil && !contact.Keeper.Local() {
		notify.Pause(ctx, exitTime, conn.Done())
	}
	return err == nil || errors.Is(err, fault.Unreachable) // it may close before its answer is out
}

// awaitLocal sees a node on this host out, even a frozen one, and clears up after one that was killed.
func awaitLocal(ctx context.Context, dir clusterdir.Dir, contact clusterdir.Contact, told bool, owner string) error {
	if !told { // errors here mean that the process has gone
		_ = contact.Keeper.Signal(syscall.SIGTERM)
		_ = contact.Keeper.Signal(syscall.SIGCONT)
		_ = contact.Daemon.Signal(syscall.SIGCONT) // not killed: a head has its checkpoint to finish
	}
	deadline := time.Now().Add(exitTime)
	for backoff := (notify.Backoff{Max: 4 * time.Millisecond}); !contact.Dead(); {
		if time.Now().After(deadline) {
			_ = contact.Keeper.Signal(syscall.SIGKILL)
			_ = contact.Daemon.Signal(syscall.SIGKILL)
		}
		if !backoff.Pause(ctx, nil) || time.Now().After(deadline.Add(answerTime)) {
			return fmt.Errorf("%s is still running, as process %d", contact.Name, contact.Keeper.PID)
		}
	}
	if left, err := dir.Contact(contact.Name); err != nil || left.Keeper != contact.Keeper {
		return nil // it cleared up by itself
	}
	return errors.Join(node.CleanUp(owner), dir.RemoveContact(contact.Name))
}
