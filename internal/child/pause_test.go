package child

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"
)

func TestPauseStopsASetsidChildAndAForkLoop(t *testing.T) {
	p := startScript(t, `(setsid env -i `+sleeper+` &); for ((i = 0; i < 300; i++)); do setsid sleep 60 & done; wait`)
	detached := p.announced()
	for range 5 {
		pause(t)
		awaitStopped(t, p.PID())
		awaitStopped(t, detached.PID)
		table, err := scanProcesses()
		must(t, err)
		for _, st := range table.children[p.PID()] {
			awaitStopped(t, st.pid)
		}
		_, err = supervisor.Start(Spec{Argv: []string{"true"}})
		equal(t, "refused", errors.Is(err, ErrPaused), true)

		supervisor.Resume()
		table, err = scanProcesses()
		must(t, err)
		for _, st := range table.subtree(table.byPID[os.Getpid()]) {
			equal(t, "stopped after Resume", isStopped(st.pid), false)
		}
	}
}

func TestKillWhilePausedRunsNothing(t *testing.T) {
	// Under set -m the child has its own group, which the kernel would hang up and
	// continue if the parent died first.
	const text = `exec 2>&- 3<&0; set -m; (trap '' HUP; echo $BASHPID; read <&3; echo ran) & wait; echo ran`
	for range 20 {
		p := startScript(t, text)
		inner := p.announced()
		pause(t)
		awaitStopped(t, inner.PID)
		p.say()
		p.Terminate(0)
		p.Signal(syscall.SIGCONT)
		supervisor.Resume()
		await(t, p.Gone(), "the kill")
		equal(t, "output", p.rest(), "")
		equal(t, "signal", p.Exit().Signal, syscall.SIGKILL)
	}
}

func TestResumeLeavesWhatTheUserStopped(t *testing.T) {
	whole, later, released := startScript(t, `read`), startScript(t, `read`), startScript(t, `read`)
	partly := startScript(t, `exec 2>&-; `+sleeper+` & wait`)
	one := partly.announced()
	must(t, one.Signal(syscall.SIGSTOP))
	whole.Signal(syscall.SIGSTOP)
	released.Signal(syscall.SIGSTOP)
	awaitStopped(t, one.PID)
	awaitStopped(t, whole.PID())

	pause(t)
	supervisor.Pause()
	later.Signal(syscall.SIGSTOP)
	released.Signal(syscall.SIGCONT)
	awaitStopped(t, released.PID())
	supervisor.Resume()
	for _, pid := range []int{whole.PID(), later.PID(), one.PID} {
		awaitStopped(t, pid)
	}
	equal(t, "stopped", isStopped(partly.PID()) || isStopped(released.PID()), false)
}

func TestGraceGivenDuringAPauseIsUsedAfterResume(t *testing.T) {
	p := startScript(t, `trap 'exit 3' TERM; `+sleeper+` & wait`)
	p.announced()
	pause(t)
	p.Terminate(time.Minute)
	supervisor.Resume()
	await(t, p.Gone(), "the handler")
	equal(t, "code", p.Exit().Code, 3)
}

func TestPauseWithoutDescriptorsIsFinishedLater(t *testing.T) {
	p := startScript(t, `setsid `+sleeper+` & wait`)
	detached := p.announced()
	withoutDescriptors(t, func() { pause(t) })
	awaitStopped(t, p.PID())
	awaitStopped(t, detached.PID)
	withoutDescriptors(t, supervisor.Resume)
	eventually(t, "both run", func() bool { return !isStopped(p.PID()) && !isStopped(detached.PID) })
}

func withoutDescriptors(t *testing.T, f func()) {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	f()
}
