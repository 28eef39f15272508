package child

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"testing"
)

// startSupervisor runs actAsSupervisor in another process, after the shell
// commands in setUp.
func startSupervisor(t *testing.T, setUp, mode, text string) (s *script, owner string) {
	// To this process's supervisor the other's orphans are strays, which it spares
	// only while it has a job.
	startScript(t, `read`)
	executable, err := os.Executable()
	must(t, err)
	owner = uniqueOwner(t.Name())
	t.Cleanup(func() { Sweep(owner) })
	return startPiped(t, supervisor.StartHelper, Spec{
		Argv: []string{"bash", "-c", setUp + `; exec "$@"`, "bash", executable, mode, text},
		Env:  []string{roleVariable + "=" + owner, "GORACE=atexit_sleep_ms=0"},
	}), owner
}

func TestSweepAfterTheSupervisorIsKilled(t *testing.T) {
	for _, c := range []struct{ name, setUp, detach string }{
		{"mark in the limit", `:`, `setsid env -i`},
		{"mark in the environment", `ulimit -x 100`, `setsid`},
	} {
		t.Run(c.name, func(t *testing.T) {
			bystander := startScript(t, sleeper).announced()
			unmarked := `(ulimit -x 9; exec env -i setsid sh -c "echo \$\$; exec sleep 60")`
			other, owner := startSupervisor(t, c.setUp, "wait",
				`echo $$; (`+c.detach+` bash -c 'echo $$; `+unmarked+` & wait' &); read`)
			leader, detached, descendant := other.announced(), other.announced(), other.announced()
			other.Signal(syscall.SIGKILL)
			eventually(t, "the leader dies with its supervisor", func() bool { return !leader.Alive() })

			equal(t, "swept for another owner", Sweep(owner+"x"), 0)
			equal(t, "swept", Sweep(owner+"x", owner), 2)
			equal(t, "alive", detached.Alive() || descendant.Alive(), false)
			equal(t, "the bystander runs", bystander.Alive() && !isStopped(bystander.PID), true)
		})
	}
}

func TestEnvironmentMarkTracesLeftovers(t *testing.T) {
	other, _ := startSupervisor(t, `ulimit -x 100`, "wait", `echo $$; setsid `+sleeper+` & read`)
	leader, leftover := other.announced(), other.announced()
	other.say()
	eventually(t, "the leader is reaped", func() bool { _, err := Identify(leader.PID); return err != nil })
	// Untraced, the leftover would be killed as a stray and its supervisor exit.
	await(t, startScript(t, `true`).Gone(), "another process")
	equal(t, "alive", leftover.Alive() && !isClosed(other.Exited()), true)
	must(t, leftover.Signal(syscall.SIGKILL))
	await(t, other.Exited(), "the supervisor to see the end")
	equal(t, "code", other.Exit().Code, 0)
}

func TestSweepSparesAForkingSupervisorAndItsHelper(t *testing.T) {
	other, owner := startSupervisor(t, `:`, "fork", "")
	helper := other.announced()
	sw := sweeper{owners: map[mark]bool{ownerMark(owner): true}}
	eventually(t, "it is caught in a fork", func() bool { return sw.owners[readMark(other.PID()).owner()] })
	for range 30 {
		table, err := scanProcesses()
		must(t, err)
		for _, st := range sw.find(table) {
			equal(t, "chosen", st.pid == other.PID() || st.pid == helper.PID, false)
		}
	}
	other.Signal(syscall.SIGKILL)
	Sweep(owner)
	equal(t, "the helper runs", helper.Alive() && !isStopped(helper.PID), true)
}

func TestChildrenStartWithDefaultSignals(t *testing.T) {
	other, _ := startSupervisor(t, `trap '' HUP INT QUIT PIPE TSTP TTOU USR1; set -- env --block-signal=USR2 "$@"`, "signals", "")
	equal(t, "signals", other.rest(), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n")
}

func TestIdentity(t *testing.T) {
	encoded, err := json.Marshal(Self())
	must(t, err)
	var self Identity
	must(t, json.Unmarshal(encoded, &self))
	equal(t, "alive", self.Local() && self.Alive(), true)

	reused, remote := self, self
	reused.Started++
	remote.Boot = "elsewhere"
	equal(t, "local", remote.Local(), false)
	for _, id := range []Identity{reused, remote, {}} {
		equal(t, "alive", id.Alive(), false)
		equal(t, "refused", errors.Is(id.Signal(0), syscall.ESRCH), true)
	}

	p := startScript(t, sleeper+` & exec sleep 60`) // a parent that never waits
	zombie := p.announced()
	eventually(t, "the parent is sleep", func() bool {
		name, _ := os.ReadFile(procPath(p.PID(), "comm"))
		return string(name) == "sleep\n"
	})
	must(t, zombie.Signal(syscall.SIGKILL))
	eventually(t, "it is dead", func() bool { return !zombie.Alive() })
	_, err = Identify(zombie.PID)
	must(t, err)
}
