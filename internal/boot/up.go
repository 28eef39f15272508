// Package boot starts and stops a cluster's nodes.
package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/transport"
)

const (
	// MaxLocal bounds the nodes started on one host.
	MaxLocal = 1024
	// MinNodeTimeout leaves the lease room for an election.
	MinNodeTimeout = time.Second
	// formTime is how long a cluster may go without another node joining.
	formTime = 30 * time.Second
)

// ErrRunning means that the directory's cluster is up already.
var ErrRunning = errors.New("a cluster is already running")

// Request describes a cluster to bring up. What it leaves out stays as it was
// when the cluster last ran.
type Request struct {
	Nodes []clusterdir.NodePlan
	// Slots, Memory and GPUs override the nodes' own.
	Slots       int
	Memory      int64
	GPUs        []string
	NodeTimeout time.Duration
	Transient   bool
	Temporary   bool
}

// LocalNodes returns n nodes for this host.
func LocalNodes(n int) ([]clusterdir.NodePlan, error) {
	if n < 1 || n > MaxLocal {
		return nil, fmt.Errorf("--local takes 1 to %d nodes, not %d", MaxLocal, n)
	}
	nodes := make([]clusterdir.NodePlan, n)
	for i := range nodes {
		nodes[i].Name = "node" + strconv.Itoa(i)
	}
	return nodes, nil
}

// Running reports whether any node of the directory's cluster is alive.
func Running(ctx context.Context, dir clusterdir.Dir) bool {
	secret, err := dir.Secret()
	if err != nil {
		return false
	}
	contacts := slices.DeleteFunc(dir.Contacts(), func(c clusterdir.Contact) bool { return c.Dead() })
	if slices.ContainsFunc(contacts, func(c clusterdir.Contact) bool { return c.Keeper.Alive() }) {
		return true
	}
	dialer := transport.NewDialer(transport.TCP{}, secret, 0)
	contacts = slices.DeleteFunc(contacts, func(c clusterdir.Contact) bool { return c.Keeper.Local() }) // daemons on their way out
	link, errs := transport.DialFirst(ctx, len(contacts), func(ctx context.Context, i int) (transport.Link, error) {
		return connect.Dial(ctx, dialer, contacts[i])
	})
	if errs == nil {
		_ = link.Close()
	}
	return errs == nil
}

// Up starts a cluster, and returns once every node is up and the voters are in
// place. If that fails it stops what it started.
func Up(ctx context.Context, dir clusterdir.Dir, request Request) (clusterdir.Settings, error) {
	lock, err := dir.Lock(0)
	if err == nil {
		defer lock.Close()
	}
	if errors.Is(err, clusterdir.ErrLocked) || err == nil && Running(ctx, dir) {
		err = fmt.Errorf("%w in %s; stop it with `muster down`, or use another --dir", ErrRunning, dir)
	}
	if err != nil {
		return clusterdir.Settings{}, err
	}
	settings, err := prepare(dir, request)
	if err != nil {
		return settings, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var keepers []launched
	for vpid, plan := range settings.Nodes {
		keeper, err := startLocal(dir, settings.Launch, vpid, plan, abort)
		if err != nil {
			abort(err)
			break
		}
		keepers = append(keepers, keeper)
	}
	if err := awaitFormed(ctx, dir, settings); err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		stopErr := halt(context.WithoutCancel(ctx), dir, settings.Launch, nil)
		dismiss(keepers)
		return settings, errors.Join(err, stopErr)
	}
	return settings, nil
}

// launched is a keeper that this process started.
type launched struct {
	*os.Process
	exited <-chan struct{}
}

// dismiss sees out the keepers that halt missed for having no contact yet.
func dismiss(keepers []launched) {
	for _, keeper := range keepers { // errors here mean that the process has gone
		_ = keeper.Signal(syscall.SIGTERM)
		_ = keeper.Signal(syscall.SIGCONT)
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitTime)
	defer cancel()
	for _, keeper := range keepers {
		notify.Pause(ctx, exitTime, keeper.exited)
	}
}

func prepare(dir clusterdir.Dir, request Request) (clusterdir.Settings, error) {
	last, err := dir.Settings()
	if err != nil {
		return last, err
	}
	nodes := request.Nodes
	if nodes == nil {
		nodes = last.Nodes
	}
	if nodes == nil {
		host, err := os.Hostname()
		if err != nil {
			return last, err
		}
		nodes = []clusterdir.NodePlan{{Name: host}}
	}
	for i := range nodes {
		if request.Slots > 0 {
			nodes[i].Slots, nodes[i].CPUs = request.Slots, request.Slots
		}
		if nodes[i].Memory = cmp.Or(request.Memory, nodes[i].Memory); request.GPUs != nil {
			nodes[i].GPUs = request.GPUs
		}
	}
	settings, err := dir.BeginLaunch(nodes[0].Name)
	if err != nil {
		return settings, err
	}
	settings.Nodes, settings.Transient, settings.Temporary = nodes, request.Transient, request.Temporary
	settings.NodeTimeout = cmp.Or(request.NodeTimeout, settings.NodeTimeout)
	return settings, dir.SaveSettings(settings)
}

// startLocal starts a keeper in the background, and calls died if it exits.
func startLocal(dir clusterdir.Dir, launch uint64, vpid int, plan clusterdir.NodePlan, died func(error)) (launched, error) {
	data := dir.Node(plan.Name)
	if err := os.MkdirAll(string(data), 0o700); err != nil {
		return launched{}, err
	}
	log, err := os.OpenFile(data.LogFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return launched{}, err
	}
	defer log.Close()
	offset, _ := log.Seek(0, io.SeekEnd)
	// A daemon that inherited a pipe would keep its reader waiting for ever.
	_ = unix.CloseRange(3, ^uint(0)>>33, unix.CLOSE_RANGE_CLOEXEC)
	cmd := exec.Command(node.Executable(), "daemon", "--dir", string(dir), "--name", plan.Name, "--listen", "127.0.0.1:0",
		"--slots", strconv.Itoa(plan.Slots), "--cpus", strconv.Itoa(plan.CPUs),
		"--vpid", strconv.Itoa(vpid), "--launch", strconv.FormatUint(launch, 10))
	if cmd.Args = append(cmd.Args, "--mem", fmt.Sprint(plan.Memory, "B")); plan.GPUs != nil {
		cmd.Args = append(cmd.Args, "--gpus="+strings.Join(plan.GPUs, ","))
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return launched{}, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // any exit is too early
		if dir.StoppedLaunch() >= launch {
			died(errors.New("the cluster was stopped while it was starting"))
		}
		died(fmt.Errorf("%s did not start: %s", plan.Name, lastLine(data.LogFile(), offset)))
	}()
	return launched{cmd.Process, exited}, nil
}

func lastLine(path string, from int64) string {
	text, _ := spool.Read(path, from, 1<<20)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.TrimPrefix(cmp.Or(lines[len(lines)-1], "it exited without a word"), "muster: ")
}

func awaitFormed(ctx context.Context, dir clusterdir.Dir, settings clusterdir.Settings) error {
	query := api.UpQuery{Launch: settings.Launch}
	for _, plan := range settings.Nodes {
		query.Names = append(query.Names, plan.Name)
	}
	missing, deadline := query.Names, time.Now().Add(formTime)
	for backoff := (notify.Backoff{Max: 5 * time.Millisecond}); time.Now().Before(deadline); {
		progress, err := askFormed(ctx, dir, query)
		if progress.Ready {
			return nil
		}
		if err == nil && len(progress.Missing) < len(missing) {
			missing, deadline = progress.Missing, time.Now().Add(formTime)
		}
		if !backoff.Pause(ctx, nil) {
			return ctx.Err()
		}
	}
	if len(missing) == len(query.Names) {
		return fmt.Errorf("no quorum after %v: a cluster resumes only with a majority of its voters and their data; see the logs in %s", formTime, dir.Path("nodes"))
	}
	return fmt.Errorf("the cluster did not form in %v (not up: %s); see the logs in %s", formTime, strings.Join(missing, ", "), dir.Path("nodes"))
}

func askFormed(ctx context.Context, dir clusterdir.Dir, query api.UpQuery) (api.UpProgress, error) {
	session, err := connect.Open(ctx, dir, "")
	if err != nil {
		return api.UpProgress{}, err
	}
	defer session.Close()
	return connect.Call(ctx, session, api.AwaitUp, query)
}
