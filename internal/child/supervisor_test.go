package child

import (
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestExit(t *testing.T) {
	p := startScript(t, `exit 7`)
	await(t, p.Gone(), "the end")
	equal(t, "code", p.Exit().Code, 7)
	equal(t, "has a peak size", p.Exit().PeakRSS > 100_000, true)

	p = startScript(t, sleeper+` | cat`)
	p.announced()
	p.Signal(syscall.SIGUSR1)
	await(t, p.Gone(), "the whole group to end")
	equal(t, "code", p.Exit().Code, 128+int(syscall.SIGUSR1))
	equal(t, "signal", p.Exit().Signal, syscall.SIGUSR1)
}

func TestSecondSupervisorIsRefused(t *testing.T) {
	_, err := NewSupervisor(uniqueOwner(t.Name()))
	equal(t, "refused", err != nil, true)
}

func testLeftovers(t *testing.T, text string) {
	doomed, spared := startScript(t, text), startScript(t, text)
	doomedChild, sparedChild := doomed.announced(), spared.announced()
	await(t, doomed.Exited(), "an exit")
	await(t, spared.Exited(), "an exit")
	scanCount()
	equal(t, "gone before Terminate", isClosed(doomed.Gone()), false)

	doomed.Terminate(time.Minute)
	await(t, doomed.Gone(), "the leftover to end")
	equal(t, "its leftover lives", doomedChild.Alive(), false)
	equal(t, "the other's leftover lives", sparedChild.Alive(), true)
	equal(t, "the other is gone", isClosed(spared.Gone()), false)
}

func TestLeftovers(t *testing.T) {
	t.Run("by mark", func(t *testing.T) { testLeftovers(t, `(setsid env -i `+sleeper+` &)`) })
	t.Run("by session", func(t *testing.T) { testLeftovers(t, `ulimit -x 9; `+sleeper+` &`) })
	t.Run("without the kernel's list", func(t *testing.T) {
		swap := func(list int) int {
			supervisor.mu.Lock()
			defer supervisor.mu.Unlock()
			list, supervisor.orphans.list = supervisor.orphans.list, list
			return list
		}
		defer swap(swap(-1))
		testLeftovers(t, `(setsid `+sleeper+` &)`)
	})
}

func TestLeftoverThatKeepsForkingIsNotLost(t *testing.T) {
	p := startScript(t, `hop() { if (($1)); then hop $(($1-1)) & else exec `+sleeper+`; fi; }; hop 100`)
	last := p.announced()
	scanCount()
	equal(t, "gone", isClosed(p.Gone()), false)
	must(t, last.Signal(syscall.SIGKILL))
	await(t, p.Gone(), "the end, without Terminate")
}

func TestUnmarkedDescendantIsRememberedAfterItsParentDies(t *testing.T) {
	startScript(t, `read`) // so that strays are spared
	p := startScript(t, `(ulimit -x 9; trap '' TERM; exec setsid `+sleeper+`) & wait`)
	hidden := p.announced()
	p.Terminate(time.Minute)
	await(t, p.Exited(), "the parent's exit")
	p.Terminate(0)
	await(t, p.Gone(), "the end")
	equal(t, "alive", hidden.Alive(), false)
}

func TestStrayIsPausedAndDiesWithTheLastJob(t *testing.T) {
	last := startScript(t, `read`)
	p := startScript(t, `ulimit -x 9; setsid `+sleeper+` & read`)
	stray := p.announced()
	p.say()
	await(t, p.Gone(), "the end")
	pause(t)
	awaitStopped(t, stray.PID)
	supervisor.Resume()
	equal(t, "stopped", isStopped(stray.PID), false)
	last.say()
	eventually(t, "the stray is dead", func() bool { return !stray.Alive() })
}

func TestIgnoredTermEndsInKillAtTheEarliestDeadline(t *testing.T) {
	p := startScript(t, `trap '' TERM; setsid `+sleeper+` & wait`)
	stubborn := p.announced()
	const grace = 100 * time.Millisecond
	start := time.Now()
	p.Terminate(time.Hour)
	p.Terminate(grace)
	p.Terminate(time.Hour)
	await(t, p.Gone(), "the kill")
	equal(t, "grace was given", time.Since(start) >= grace, true)
	equal(t, "signal", p.Exit().Signal, syscall.SIGKILL)
	equal(t, "alive", stubborn.Alive(), false)
}

func TestHandlerUsesPartOfTheGrace(t *testing.T) {
	p := startScript(t, `trap 'sh -c "echo saving; read x; echo saved"; exit 3' TERM; `+sleeper+` & wait`)
	p.announced()
	p.Signal(syscall.SIGSTOP)
	p.Terminate(time.Hour)
	equal(t, "output", p.line(), "saving")
	p.Terminate(time.Minute) // a second SIGTERM would kill the clean-up
	eventually(t, "the order is obeyed", func() bool {
		supervisor.mu.Lock()
		defer supervisor.mu.Unlock()
		return time.Until(p.Process.(*process).deadline) <= time.Minute
	})
	p.say()
	await(t, p.Gone(), "the end")
	equal(t, "output", p.rest(), "saved\n")
	equal(t, "code", p.Exit().Code, 3)
}

func TestHelperIsLeftAlone(t *testing.T) {
	helper := startPiped(t, supervisor.StartHelper, Spec{Argv: []string{"bash", "-c", sleeper + ` & wait`}})
	offspring := helper.announced()
	equal(t, "marked", readMark(helper.PID()).owner() == supervisor.owner, false)
	pause(t)
	equal(t, "stopped", isStopped(helper.PID()) || isStopped(offspring.PID), false)
	helper.Terminate(time.Minute)
	await(t, helper.Gone(), "the helper's end")
	equal(t, "signal", helper.Exit().Signal, syscall.SIGTERM)
	supervisor.Pause()
	equal(t, "its orphan runs", offspring.Alive() && !isStopped(offspring.PID), true)
}

func TestScansAreRare(t *testing.T) {
	if supervisor.orphans.list < 0 {
		t.Skip("this kernel does not list children")
	}
	await(t, startScript(t, `sleep 60 &`).Exited(), "a process with a leftover")
	startMany := func(argv ...string) (all []Process) {
		for range 256 {
			p, err := supervisor.Start(Spec{Argv: argv})
			must(t, err)
			all = append(all, p)
		}
		return all
	}
	before := scanCount()
	for _, p := range startMany("true") {
		await(t, p.Gone(), "true")
		p.Terminate(0)
	}
	equal(t, "scans for clean exits", scanCount(), before)

	sleepers := startMany("sleep", "60")
	for _, p := range sleepers {
		p.Terminate(0)
	}
	for _, p := range sleepers {
		await(t, p.Gone(), "the kill")
	}
	if scans := scanCount() - before; scans > 16 {
		t.Errorf("killing 256 processes took %d scans", scans)
	}
}

// benchmarkFarm calls run b.N times from a number of slots.
func benchmarkFarm(b *testing.B, slots int, run func() error) {
	var started atomic.Int64
	var workers sync.WaitGroup
	for range slots {
		workers.Go(func() {
			for started.Add(1) <= int64(b.N) {
				if err := run(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "procs/s")
}

func BenchmarkTrue(b *testing.B) {
	spec := Spec{Argv: []string{"/bin/true"}, Files: []uintptr{0, 1, 2}}
	for name, slots := range map[string]int{"1 slot": 1, "2 slots": 2, "8 slots": 8} {
		b.Run(name+"/supervised", func(b *testing.B) {
			benchmarkFarm(b, slots, func() error {
				p, err := supervisor.Start(spec)
				if err == nil {
					<-p.Gone()
				}
				return err
			})
		})
		b.Run(name+"/bare", func(b *testing.B) {
			supervisor.mu.Lock() // keeps the reaper away from these children
			defer supervisor.mu.Unlock()
			benchmarkFarm(b, slots, func() error {
				pid, err := syscall.ForkExec(spec.Argv[0], spec.Argv, &syscall.ProcAttr{Files: spec.Files})
				if err == nil {
					_, err = syscall.Wait4(pid, nil, 0, nil)
				}
				return err
			})
		})
	}
}
