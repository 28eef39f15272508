package chaos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

const (
	thinkTime = 20 * time.Millisecond
	// noteEvery is how long taskScript sleeps.
	noteEvery = 200 * time.Millisecond
	// statusTorn is how a rank says that a fence let it through too early.
	statusTorn = 99
	// frozen begins the lines of the ledger that say, with 1 and 0, that a node's keeper is frozen and is no longer.
	frozen = "frozen"
)

// The scripts run in the run's own directory. A task notes all along that it is
// alive, so the ledger shows an attempt that ran on after its successor began,
// and it leaves behind a process for Muster to find. One rank comes late to each fence.
const (
	taskScript = `note() { echo "$MUSTER_JOB.$MUSTER_TASK $MUSTER_ATTEMPT $MUSTER_NODE" >>ledger; }; note; (sleep 600 >/dev/null 2>&1 &); ` +
		`n=$1; while [ $((n -= 1)) -ge 0 ]; do sleep 0.2; note; done; echo "$MUSTER_TASK $MUSTER_ATTEMPT"`
	fenceScript = `for round in 0 1 2 3 4; do at=fence.$MUSTER_JOB.$MUSTER_ATTEMPT.$round; [ $((round % 3)) != "$MUSTER_RANK" ] || sleep 0.2; ` +
		`echo >>$at; "$1" fence || exit; [ "$(wc -l <$at)" -eq "$MUSTER_SIZE" ] || exit 99; done`
)

type submission func(context.Context, *client.Client) (proc.JobID, error)

// submissions returns the jobs that are each kept running: a farm of short
// tasks, one with a task for each node that outlasts the loss of that node, and fences.
func (r *run) submissions() []submission {
	options := client.JobOptions{Dir: r.scratch}
	farm := func(size, atOnce int, length time.Duration) submission {
		tasks, _ := client.Array("1-" + strconv.Itoa(size))
		command := []string{"sh", "-c", taskScript, "sh", strconv.Itoa(int(length / noteEvery))}
		return func(ctx context.Context, c *client.Client) (proc.JobID, error) {
			return c.SubmitFarm(ctx, client.FarmSpec{JobOptions: options, Tasks: tasks, Command: command, MaxRunning: atOnce, MaxNodeLosses: math.MaxUint8})
		}
	}
	fences := func(ctx context.Context, c *client.Client) (proc.JobID, error) {
		apps := []client.App{{Argv: []string{"sh", "-c", fenceScript, "sh", node.Executable()}, Ranks: 3}}
		return c.Submit(ctx, client.RunSpec{JobOptions: options, Apps: apps, MapBy: "node", Restarts: 1000})
	}
	return []submission{farm(60, 4, noteEvery), farm(r.Nodes, r.Nodes, 2*r.NodeTimeout), fences}
}

func (r *run) noteFrozen(name string, state int) error {
	ledger, err := os.OpenFile(r.scratch+"/ledger", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(ledger, frozen, state, name)
	return errors.Join(err, ledger.Close())
}

// repeat calls step through one client after another until working ends. A
// step that is under way is not interrupted, so that its outcome is known.
func (r *run) repeat(ctx, working context.Context, via string, step func(*client.Client)) {
	for notify.Pause(working, thinkTime, nil) {
		c, err := client.Dial(ctx, client.Config{Dir: string(r.target.Dir), Via: via})
		if err != nil {
			continue
		}
		for notify.Pause(working, thinkTime, nil) {
			step(c)
		}
		_ = c.Close()
	}
}

// register reads and writes a key that all clients share. The key changes every
// two seconds, which keeps the search for a linearization short.
func (r *run) register(ctx context.Context, c *client.Client, id int) {
	began := time.Since(r.began)
	input := access{Key: "register/" + strconv.Itoa(int(began/(2*time.Second)))}
	op := porcupine.Operation{ClientId: id, Call: int64(began)}
	var err error
	if rand.IntN(2) == 0 {
		input.Write = fmt.Sprint(id, "-", int64(began))
		_, err = c.Put(ctx, input.Key, []byte(input.Write))
	} else {
		var entry client.Entry
		entry, err = c.Get(ctx, input.Key)
		op.Output = string(entry.Value)
	}
	op.Input, op.Return = input, int64(time.Since(r.began))
	switch {
	case input.Write != "" && errors.Is(err, client.ErrOutcomeUnknown):
		op.Return = math.MaxInt64 // it may take effect at any later time
	case err != nil && !errors.Is(err, client.ErrNotFound): // the client says that it had no effect
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.evidence.History = append(r.evidence.History, op)
}

// write makes a new key through a client of its own.
func (r *run) write(ctx context.Context, via string) error {
	c, err := client.Dial(ctx, client.Config{Dir: string(r.target.Dir), Via: via})
	if err != nil {
		return err
	}
	defer c.Close()
	return r.writeOnce(ctx, c)
}

// writeOnce writes a key that must not exist, so a write that took effect twice shows as a conflict.
func (r *run) writeOnce(ctx context.Context, c *client.Client) error {
	key := "once/" + strconv.FormatUint(r.keys.Add(1), 10)
	_, err := c.Put(ctx, key, nil, client.IfRevision(0))
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.evidence.Acknowledged = append(r.evidence.Acknowledged, key)
	} else if errors.Is(err, client.ErrConflict) {
		r.evidence.Doubled = append(r.evidence.Doubled, key)
	}
	return err
}

// watch follows the new keys until working ends or the watch does, as it may
// when a daemon that began from a snapshot no longer has the changes.
func (r *run) watch(working context.Context, c *client.Client) {
	after, err := c.Revision(working)
	if err != nil {
		return
	}
	watched := Watch{After: after}
	for entry, err := range c.Watch(working, "once/", after) {
		if err == nil {
			watched.Revisions = append(watched.Revisions, entry.Revision)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.evidence.Watches = append(r.evidence.Watches, watched)
}

// job submits a job and attaches to it. The audit looks at every job in the
// cluster, so one whose submission or end went unheard is not missed.
func (r *run) job(ctx context.Context, c *client.Client, submit submission) {
	id, err := submit(ctx, c)
	for err == nil && ctx.Err() == nil {
		var heard strings.Builder
		if _, err := c.Attach(ctx, id, client.Streams{Stdout: &heard, KeepOrder: true}); err == nil || errors.Is(err, client.ErrNotFound) {
			r.mu.Lock()
			r.evidence.Heard[id] = heard.String()
			r.mu.Unlock()
			return
		}
		notify.Pause(ctx, thinkTime, nil)
	}
}
