// Package node makes a keeper and its daemon out of real processes.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/transport"
)

// DaemonCommand is the argument with which a keeper runs this executable as its daemon.
const DaemonCommand = "daemon-process"

const (
	// farewell is how long a daemon has to report that its node has left, and to finish its checkpoint.
	farewell = 30 * time.Second
	// steady is how long a daemon must have lived to be restarted without delay.
	steady = time.Second
	linkFD = 3
)

const (
	methodOptions transport.Method[transport.None, daemon.Options] = "options"
	// methodStarted tells the keeper how the daemon's start went: empty for well.
	methodStarted transport.Method[string, transport.None] = "started"
)

// Owner names a node among all on this host, for the marks on its processes and its scratch.
func Owner(secret transport.Secret, name string) string { return secret.Cluster() + "-" + name }

// CleanUp removes what a node that is no longer running left on this host.
func CleanUp(owner string) error {
	child.Sweep(owner)
	return removeFiles(owner)
}

func removeFiles(owner string) error {
	return errors.Join(clusterdir.RemoveScratch(owner), removeSharedMemory(owner))
}

// RunKeeper makes this process a node's keeper until the node has left, which
// ending ctx asks it to do. It calls started once the first daemon is listening.
func RunKeeper(ctx context.Context, options daemon.Options, started func(), log *slog.Logger) error {
	secret, err := options.Dir.Secret()
	if err != nil {
		return err
	}
	data := options.Dir.Node(options.Name)
	lock, err := data.Lock()
	if errors.Is(err, clusterdir.ErrLocked) {
		return fmt.Errorf("node %s is already running from %s", options.Name, options.Dir)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	if err := succeed(&options); err != nil {
		return err
	}
	owner := Owner(secret, options.Name)
	supervisor, err := child.NewSupervisor(owner)
	if err != nil {
		return err
	}
	if err := removeFiles(owner); err != nil {
		return err
	}
	scratch, err := clusterdir.Scratch(owner)
	if err != nil {
		return err
	}
	options.Shared = options.Dir.Launch(options.Settings.Launch).Visible()
	options.Keeper, options.KeeperProcess, options.Scratch = rand.Uint64(), child.Self(), scratch
	options.Protocol = transport.Version
	k := keeper.New(keeper.Config{
		Name: options.Name, Cluster: secret.Cluster(), ClusterDir: string(options.Dir), Spool: spool.Dir(data.Spool()), Scratch: scratch,
		Env: os.Environ(), GPUs: options.GPUs, TaskRunner: taskRunner, Starter: supervisor,
		Clock: keeper.BootClock, Solitude: keeper.Solitude, Log: log,
		Terminated: watchTermination(ctx), Deadline: options.Deadline,
		Commons: commons{options.Dir}, PMIxServer: []string{Executable(), PMIxCommand}, PMIxToken: secret.PMIxToken(), SharedMemory: sharedMemory(owner),
	})
	context.AfterFunc(ctx, k.Leave)
	go boundLog(ctx, data.LogFile())
	err = newMinder(k, supervisor, options, started, log).mind()
	k.Leave()
	<-k.Left()
	return errors.Join(err, removeFiles(owner), withdraw(options))
}

// TaskCommand is the argument with which a keeper runs this executable to make
// a task a parallel job. A keeper.TaskRun in JSON follows, then the task's command.
const TaskCommand = "run-task"

func taskRunner(run keeper.TaskRun) []string {
	encoded, _ := json.Marshal(run) // it holds only numbers
	return []string{Executable(), TaskCommand, string(encoded)}
}

// succeed waits out the daemon of a keeper that has just died, which is still
// killing by the mark that this keeper will use, and notes a dead predecessor.
func succeed(options *daemon.Options) error {
	last, err := options.Dir.Contact(options.Name)
	if err != nil || !last.Keeper.Local() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	for backoff := (notify.Backoff{Max: 20 * time.Millisecond}); !last.Dead(); {
		if last.Keeper.Alive() || !backoff.Pause(ctx, nil) {
			return fmt.Errorf("node %s is already running, with keeper %d and daemon %d", last.Name, last.Keeper.PID, last.Daemon.PID)
		}
	}
	options.Succeeds = last.Member
	return nil
}

// withdraw removes the node's contact, and with the last one a temporary
// directory that no client is left to remove.
func withdraw(options daemon.Options) error {
	if contact, err := options.Dir.Contact(options.Name); err == nil && contact.Keeper == options.KeeperProcess {
		_ = options.Dir.RemoveContact(options.Name) // a leftover is recognised as dead
	}
	for _, contact := range options.Dir.Contacts() {
		if !options.Shared && !contact.Keeper.Local() { // it was only introduced
			_ = options.Dir.RemoveContact(contact.Name)
		}
	}
	if options.Settings.Temporary {
		_ = options.Dir.Node(options.Name).RemoveLog() // it may be outside the directory
	}
	if options.Settings.Temporary && len(options.Dir.ContactNames()) == 0 && !options.Dir.InUse() {
		return disk.RemoveTree(string(options.Dir))
	}
	return nil
}
