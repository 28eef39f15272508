package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

const maxSettle = 250 * time.Millisecond

// TaskOutcome is how an attempt at a task went.
type TaskOutcome struct {
	Effort     fsm.Effort
	Unstarted  bool // it was stopped first
	StoreError error
}

// attempt is one run of one task.
type attempt struct {
	Task
	hand      *hand
	place     int
	announced bool // guarded by the hand
	stopping  context.Context
	tellStop  context.CancelFunc

	mu      sync.Mutex
	process child.Process
	started time.Time
	stopped *fsm.Ending // why, if it was stopped before it exited
	grace   time.Duration
	exited  bool
}

func (a *attempt) held() fsm.Held {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.process == nil {
		return fsm.Held{}
	}
	return fsm.Held{Ticket: a.Ticket, PID: int32(a.process.PID()), Started: a.started.UnixNano()}
}

func (a *attempt) stop(why fsm.Ending, grace time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped == nil && !a.exited {
		a.stopped = &why
	}
	a.grace = grace
	if a.tellStop(); a.process != nil {
		a.process.Terminate(grace)
	}
}

func (a *attempt) signal(signal fsm.Signal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.process != nil && (signal.To.Rank == proc.RankWildcard || signal.To.Rank == a.Task.Task) {
		a.process.Signal(syscall.Signal(signal.Number))
	}
}

func (a *attempt) run() (outcome TaskOutcome) {
	h := a.hand
	stdout, stderr := spool.Buffer{Dir: h.config.Spool}, spool.Buffer{Dir: h.config.Spool}
	defer stdout.Close()
	defer stderr.Close()
	devices, err := h.devices.take(a.stopping, h.spec.Farm.NodeNeeds().GPUs)
	if err != nil {
		return TaskOutcome{Unstarted: true}
	}
	defer h.devices.give(devices)
	// Without a lease the task may be done elsewhere, and its file is not ours to replace.
	if h.lease.await(a.stopping) != nil {
		return TaskOutcome{Unstarted: true}
	}

	began := time.Now()
	file := outputFile{path: h.command.Output(int(a.Task.Task), a.Values), dir: h.spec.Dir}
	toStdout := stdout.Add
	if file.path != "" {
		toStdout = file.add
		err = file.open()
	}
	if err == nil {
		outcome.Effort, err = a.execute(devices, toStdout, stderr.Add)
	}
	fileErr := file.close()
	if err != nil && a.stopping.Err() != nil {
		return TaskOutcome{Unstarted: true}
	} else if err != nil {
		outcome.Effort = fsm.Effort{Ending: fsm.Errored, Code: uint8(startStatus(err)), Started: began.UnixNano()}
		stderr.Add(fmt.Appendf(nil, "muster: %v (on %s)\n", err, h.config.Name))
	}
	// At the end of an allocation tasks and keeper get SIGTERM together, and a
	// task that traps it exits 0. The keeper's own signal must have time to come.
	if settle := min(outcome.Effort.Duration()/200, maxSettle); settle >= time.Millisecond {
		notify.Pause(a.stopping, settle, nil)
	}
	outcome.Effort.Output, err = h.output.Append(&stdout, &stderr)
	if outcome.StoreError = cmp.Or(fileErr, err); outcome.StoreError != nil && outcome.Effort.Ending != fsm.Interrupted {
		outcome.Effort.Ending = fsm.Unstored
	}
	return outcome
}

func startStatus(err error) int {
	if refused, ok := errors.AsType[*child.StartError](err); ok {
		return refused.Code
	}
	return fsm.StatusMuster
}

// execute runs the task's process until nothing of it is left.
func (a *attempt) execute(devices []string, toStdout, toStderr func([]byte)) (fsm.Effort, error) {
	var files descriptors
	files.null()
	stdout, stderr := files.pipeFromChild(), files.pipeFromChild()
	err := files.err
	if err == nil {
		err = a.start(child.Spec{Argv: a.argv(), Env: a.env(devices), Dir: a.hand.spec.Dir, Files: files.child})
	}
	if files.closeChildEnds(); err != nil {
		files.closeOwnEnds()
		return fsm.Effort{}, err
	}
	defer startCapture(stdout, func(record []byte) { toStdout(record[spool.HeaderSize:]) }).finish()
	defer startCapture(stderr, func(record []byte) { toStderr(record[spool.HeaderSize:]) }).finish()
	effort := a.await()
	select {
	case <-a.process.Gone():
	default:
		notify.Pause(context.Background(), linger, a.process.Gone())
		a.process.Terminate(a.hand.spec.Grace)
		<-a.process.Gone()
	}
	return effort, nil
}

func (a *attempt) argv() []string {
	h := a.hand
	argv := h.command.Argv(int(a.Task.Task), a.Values)
	if h.spec.Farm.Ranks == 0 {
		return argv
	}
	return append(h.config.TaskRunner(TaskRun{
		Parent: fsm.Parent{Job: h.job, Task: a.Task.Task, Attempt: a.Attempt, Ticket: a.Ticket},
		Ranks:  h.spec.Farm.Ranks, Timeout: h.spec.Timeout, Grace: h.spec.Grace,
	}), argv...)
}

func (a *attempt) env(devices []string) []string {
	task := strconv.Itoa(int(a.Task.Task))
	env := append(a.hand.env, "MUSTER_TASK="+task, "MUSTER_RANK="+task, "MUSTER_LOCAL_RANK="+strconv.Itoa(a.place), "MUSTER_ATTEMPT="+strconv.Itoa(a.Attempt))
	if list := strings.Join(devices, ","); list != "" {
		env = append(env, "CUDA_VISIBLE_DEVICES="+list, "ROCR_VISIBLE_DEVICES="+list)
	}
	return env
}

func (a *attempt) start(spec child.Spec) error {
	process, err := spawn(a.stopping, a.hand.lease, spec)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.process, a.started = process, time.Now(); a.stopped != nil {
		process.Terminate(a.grace)
	}
	return nil
}

func (a *attempt) await() fsm.Effort {
	spec := a.hand.spec
	if spec.Timeout > 0 && spec.Farm.Ranks == 0 && !a.hand.lease.within(spec.Timeout, a.process.Exited()) {
		a.stop(fsm.TimedOut, spec.Grace)
	}
	<-a.process.Exited()
	exit := a.process.Exit()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.exited = true
	effort := fsm.Effort{
		Code: uint8(exit.Code), Signal: uint8(exit.Signal), PID: int32(a.process.PID()), PeakKiB: uint32(exit.PeakRSS >> 10),
		Started: a.started.UnixNano(), Millis: uint32(min(time.Since(a.started).Milliseconds(), math.MaxUint32)),
	}
	if a.stopped != nil { // whatever its status: it may have trapped the signal
		effort.Ending = *a.stopped
	} else if exit.Code != 0 {
		effort.Ending = fsm.Errored
	}
	return effort
}
