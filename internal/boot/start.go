package boot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const (
	// startTime is how long one node has to start, through a slow scheduler or login.
	startTime = time.Minute
	// lateContact is how long a start that has been given up is still waited for.
	lateContact = 5 * time.Second
)

// launch starts the nodes of one launch.
type launch struct {
	dir      clusterdir.Dir
	settings clusterdir.Settings
	last     clusterdir.Settings // of the launch before
	secret   transport.Secret
	dialer   *transport.Dialer
	voters   map[string]proc.MemberID // whose logs the launch counts on, if it could do without
	recovery *recovery                // set if it must begin a new epoch
	silent   func() bool              // set if the last launch was silent for its node timeout; tells whether it still is
	note     func(string)
	abort    context.CancelCauseFunc // for a node that starts and then dies

	mu       sync.Mutex
	children []*child
}

func (l *launch) open() (err error) {
	if l.secret, err = l.dir.Secret(); err == nil {
		l.dialer = transport.NewDialer(transport.TCP{}, l.secret, 0)
	}
	return err
}

// child is a keeper, or the launcher's process for one, which outlives this process.
type child struct {
	*os.Process
	exited chan struct{}
	status int // set before exited is closed
	log    string
	offset int64
}

// spawn starts argv in the background, with input on its stdin and its output added to log.
func spawn(argv, env []string, input []byte, log string) (*child, error) {
	if err := os.MkdirAll(filepath.Dir(log), 0o700); err != nil {
		return nil, err
	}
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	c := &child{exited: make(chan struct{}), log: log}
	c.offset, _ = out.Seek(0, io.SeekEnd)
	// A daemon that inherited a pipe would keep its reader waiting for ever.
	_ = unix.CloseRange(3, ^uint(0)>>33, unix.CLOSE_RANGE_CLOEXEC)
	cmd := exec.Command(argv[0], argv[1:]...)
	if cmd.Env, cmd.Stdout, cmd.Stderr = env, out, out; input != nil {
		cmd.Stdin = bytes.NewReader(input)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c.Process = cmd.Process
	go func() {
		_ = cmd.Wait() // the status says it all
		c.status = cmd.ProcessState.ExitCode()
		close(c.exited)
	}()
	return c, nil
}

func (c *child) running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

func (c *child) output() []string {
	text, _ := spool.Read(c.log, c.offset, 1<<20)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// lastWords returns Muster's own message if there is one, since a launcher's follows it.
func (c *child) lastWords() string {
	lines := c.output()
	for _, line := range slices.Backward(lines) {
		if message, ours := strings.CutPrefix(line, "muster: "); ours {
			return message
		}
	}
	if len(lines) == 0 {
		return fmt.Sprintf("it exited with status %d, without a word", c.status)
	}
	return strings.Join(lines[max(len(lines)-2, 0):], "; ")
}

// contactPrefix starts the line by which a daemon that cannot write to the launcher's directory tells where it is.
const contactPrefix = "muster-contact "

// AnnounceContact prints that line.
func AnnounceContact(contact clusterdir.Contact) {
	encoded, _ := json.Marshal(contact) // plain data
	fmt.Printf("%s%s\n", contactPrefix, encoded)
}

var errExited = errors.New("exited")

// awaitContact waits until the named daemon of a launch is listening.
func (c *child) awaitContact(ctx context.Context, dir clusterdir.Dir, name string, launch uint64) (contact clusterdir.Contact, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTime, fmt.Errorf("no word from it in %v", startTime))
	defer cancel()
	for began := time.Now(); ; {
		running := c.running()
		if found, err := dir.Contact(name); err == nil && found.Launch == launch && !found.Dead() {
			return found, nil
		}
		for _, line := range c.output() {
			if _, encoded, ok := strings.Cut(line, contactPrefix); ok && json.Unmarshal([]byte(encoded), &contact) == nil && contact.Name == name {
				return contact, dir.SaveContact(contact)
			}
		}
		if !running {
			return contact, errExited
		}
		if !notify.Pause(ctx, min(2*time.Millisecond+time.Since(began)/8, 100*time.Millisecond), c.exited) {
			return contact, context.Cause(ctx)
		}
	}
}

// start starts one node, and returns once its daemon is listening.
func (l *launch) start(ctx context.Context, plan clusterdir.NodePlan) (clusterdir.Contact, error) {
	way := l.wayTo(plan)
	for copied := false; ctx.Err() == nil; copied = true {
		c, err := l.spawn(way, plan)
		if err != nil {
			return clusterdir.Contact{}, err
		}
		contact, err := c.awaitContact(ctx, l.dir, plan.Name, l.settings.Launch)
		if way.detaches && err != nil && ctx.Err() != nil {
			// A daemon that is already starting outlives its launcher, and can be stopped only through its contact.
			late, cancel := context.WithTimeout(context.WithoutCancel(ctx), lateContact)
			_, _ = c.awaitContact(late, l.dir, plan.Name, l.settings.Launch)
			cancel()
		}
		switch {
		case err == nil:
			if !way.detaches {
				go l.watch(c, plan.Name)
			}
			return contact, nil
		case !errors.Is(err, errExited):
			_ = c.Signal(syscall.SIGTERM)
			return clusterdir.Contact{}, err
		case way.detaches && c.status == statusNoExecutable && !copied:
			if err := copyExecutable(ctx, plan, c.output()); err != nil {
				return clusterdir.Contact{}, err
			}
		case l.dir.StoppedLaunch() >= l.settings.Launch:
			l.abort(errStoppedEarly)
		default:
			return clusterdir.Contact{}, errors.New(c.lastWords())
		}
	}
	return clusterdir.Contact{}, ctx.Err()
}

var errStoppedEarly = errors.New("the cluster was stopped while it was starting")

func (l *launch) spawn(way launcher, plan clusterdir.NodePlan) (*child, error) {
	daemon := []string{node.Executable(), "daemon", "--invited"}
	var input []byte
	if way.noStdin {
		daemon = []string{node.Executable(), "daemon", "--dir", string(l.dir), "--name", plan.Name, "--launch", strconv.FormatUint(l.settings.Launch, 10)}
	} else {
		input = Invitation{l.dir, l.secret.Reveal(), l.settings, plan, l.settings.Place(plan.Name)}.encode()
	}
	argv, env, err := way.command(plan, daemon)
	if err != nil {
		return nil, err
	}
	c, err := spawn(argv, env, input, l.dir.Node(plan.Name).LogFile())
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.children = append(l.children, c)
	}
	return c, err
}

func (l *launch) watch(c *child, name string) {
	if <-c.exited; l.dir.StoppedLaunch() >= l.settings.Launch {
		l.abort(errStoppedEarly)
	}
	l.abort(fmt.Errorf("%s started and then stopped: %s", name, c.lastWords()))
}

// dismiss sees out the nodes that halt missed for having no contact yet.
func (l *launch) dismiss() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.children { // errors here mean that the process has gone
		_ = c.Signal(syscall.SIGTERM)
		_ = c.Signal(syscall.SIGCONT)
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitTime)
	defer cancel()
	for _, c := range l.children {
		notify.Pause(ctx, exitTime, c.exited)
	}
}
