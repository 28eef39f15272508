package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/notify"
)

func BenchmarkWireUp(b *testing.B) {
	needC(b, "wireup")
	for _, ranks := range []int{64, 256} {
		b.Run(strconv.Itoa(ranks), func(b *testing.B) {
			c, hydra := besideHydra(b, ranks/4)
			sideBySide(b, c, "hydra", hydra, []string{"-n", strconv.Itoa(ranks), "wireup"}, fmt.Sprintf("ok size=%d rounds=1", ranks))
		})
	}
}

func BenchmarkTrue4(b *testing.B) {
	job := []string{"-n", "4", "true"}
	b.Run("hydra", func(b *testing.B) {
		c, hydra := besideHydra(b, 1)
		sideBySide(b, c, "hydra", hydra, job)
	})
	b.Run("prun", func(b *testing.B) {
		prte, prun := openMPI5.tool(b, "prte"), openMPI5.tool(b, "prun")
		c := up(b, 4, "--slots", "1")
		dvm := c.program(prte, "--allow-run-as-root", "--host", "localhost:4", "--report-uri", "dvm").start().awaitOutput("DVM ready", 1)
		defer dvm.terminate()
		sideBySide(b, c, "prun", []string{prun, "--allow-run-as-root", "--dvm-uri", "file:dvm", "--bind-to", "none", "--map-by", ":oversubscribe"}, job)
	})
}

// BenchmarkStdout reads into a pipe what a rank prints on another node than the client's.
func BenchmarkStdout(b *testing.B) {
	const size = 250_000_000
	c, hydra := besideHydra(b, 1)
	job := fmt.Sprintf(" -n 1 true : -n 1 head -c %d /dev/zero | wc -c", size)
	byTurns(b, c, "hydra", []string{"sh", "-c", "muster run --via node0" + job}, []string{"sh", "-c", strings.Join(hydra, " ") + job}, strconv.Itoa(size))
}

// besideHydra starts four nodes, and returns the command that gives Hydra the same layout.
func besideHydra(b *testing.B, slots int) (*cluster, []string) {
	needTool(b, "mpiexec.hydra", "MPICH")
	hosts := fmt.Sprintf("127.0.0.1:%[1]d,127.0.0.2:%[1]d,127.0.0.3:%[1]d,127.0.0.4:%[1]d", slots)
	return up(b, 4, "--slots", strconv.Itoa(slots)), []string{"mpiexec.hydra", "-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", hosts}
}

// sideBySide runs a job on a running cluster, and under another launcher.
func sideBySide(b *testing.B, c *cluster, name string, launcher, job []string, output ...string) {
	byTurns(b, c, name, slices.Concat([]string{executable("muster"), "run"}, job), slices.Concat(launcher, job), output...)
}

// byTurns times two commands that print the same. They take turns, so that both see the same machine.
func byTurns(b *testing.B, c *cluster, name string, muster, rival []string, output ...string) {
	start := func(argv []string) *command {
		cmd := c.program(argv[0], argv[1:]...)
		cmd.startFed() // an idle stdin, as at a terminal
		return cmd
	}
	took := func(cmd *command) time.Duration { return cmd.wait().expect(0).expectLines(output...).cmd.took }
	// Now and then prun misses the end of a short job. Such a run is counted, and not timed.
	hangs := 0
	timeRival := func() time.Duration {
		for ; hangs < 20; hangs++ {
			cmd := start(rival)
			if notify.Pause(b.Context(), 10*time.Second, cmd.exited); !cmd.running() {
				return took(cmd)
			}
			cmd.signal(syscall.SIGKILL).wait()
		}
		b.Fatal(name, "keeps hanging")
		return 0
	}
	took(start(muster))
	timeRival()
	var ours, theirs trials
	for b.Loop() {
		ours, theirs = append(ours, took(start(muster))), append(theirs, timeRival())
	}
	if hangs > 0 {
		b.ReportMetric(float64(hangs), name+"-hangs")
	}
	ours.report(b)
	b.ReportMetric(theirs.medianMS(), name+"-median-ms")
	b.ReportMetric(ours.medianMS()/theirs.medianMS(), "muster/"+name)
}
