package chaos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/proc"
)

const (
	thinkTime    = 20 * time.Millisecond
	tasksPerFarm = 100
	// statusTorn is how a rank says that a fence let it through too early.
	statusTorn = 99
)

// The scripts run in the run's own directory. Each task notes twice that it is
// alive, so the ledger shows an attempt that ran on after its successor began.
const (
	taskScript  = `note() { echo "$MUSTER_JOB.$MUSTER_TASK $MUSTER_ATTEMPT" >>ledger; }; note; sleep 0.1; note; echo "$MUSTER_TASK $MUSTER_ATTEMPT"`
	fenceScript = `for round in 1 2 3 4 5; do at=fence.$MUSTER_JOB.$MUSTER_ATTEMPT.$round; echo >>$at; "$1" fence || exit; ` +
		`[ "$(wc -l <$at)" -eq "$MUSTER_SIZE" ] || exit 99; sleep 0.1; done`
)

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

// job submits a job and waits for it. The audit looks at every job in the
// cluster, so one whose submission or end went unheard is not missed.
func (r *run) job(ctx context.Context, c *client.Client, farm bool) {
	options := client.JobOptions{Dir: r.scratch}
	var id proc.JobID
	var err error
	if farm {
		tasks, _ := client.Array("1-" + strconv.Itoa(tasksPerFarm))
		id, err = c.SubmitFarm(ctx, client.FarmSpec{JobOptions: options, Tasks: tasks, Command: []string{"sh", "-c", taskScript}, MaxNodeLosses: math.MaxUint8})
	} else {
		apps := []client.App{{Argv: []string{"sh", "-c", fenceScript, "sh", node.Executable()}, Ranks: 3}}
		id, err = c.Submit(ctx, client.RunSpec{JobOptions: options, Apps: apps, MapBy: "node", Restarts: 1000})
	}
	for err == nil && ctx.Err() == nil {
		if _, waitErr := c.Wait(ctx, id); waitErr == nil || errors.Is(waitErr, client.ErrNotFound) {
			r.mu.Lock()
			r.evidence.Submitted = append(r.evidence.Submitted, id)
			r.mu.Unlock()
			return
		}
		notify.Pause(ctx, thinkTime, nil)
	}
}
