package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/clusterdir"
)

var (
	openMPIs = []library{openMPI4, openMPI5}
	// spawners leaves out Debian's MPICH, which cannot spawn or connect under any launcher.
	spawners = []library{mpich5, openMPI4, openMPI5}
)

func TestEveryLibraryFormsOneWorld(t *testing.T) {
	onEach(t, libraries, "mpicheck", func(c *cluster, mpicheck string) {
		c.try("run", "-n", "2", mpicheck).expect(0).expectLines("ok size=2 nodes=1")
		c.try("run", "--map-by", "node", "-n", "1", mpicheck, ":", "-n", "4", mpicheck).expect(0).expectLines("ok size=5 nodes=3")
		c.try("run", "-n", "3", "sh", "-c", mpicheck).expect(0).expectLines("ok size=3 nodes=2")
	})
}

func TestEveryLibraryOutlivesItsHead(t *testing.T) {
	for _, l := range libraries {
		for _, nodes := range []int{1, 3} {
			t.Run(fmt.Sprint(l.name, "/", nodes), func(t *testing.T) {
				mpicheck := l.build(t, "mpicheck")
				c := up(t, nodes, "--slots", "4")
				// The others wait in MPI_Init for the last rank.
				run := c.start("run", "--map-by", "node", "-n", "3", mpicheck, "released", ":", "-n", "1", "sh", "-c",
					"until [ -e late ]; do sleep 0.05; done; exec "+mpicheck+" released")
				c.awaitRunning("1")
				c.killDaemon(c.head())
				c.write("late", "")
				c.killDaemon(c.head())
				run.awaitOutput("working", 1)
				c.killDaemon(c.head())
				c.release()
				run.wait().expect(0).expectLines("working", fmt.Sprint("ok size=4 nodes=", nodes))
			})
		}
	}
}

func TestEveryLibraryAborts(t *testing.T) {
	onEach(t, libraries, "mpiabort", func(c *cluster, mpiabort string) {
		c.try("run", "-n", "2", mpiabort, "42").expect(42, "rank 1", "MPI_Abort")
		c.try("run", "-n", "5", mpiabort, "42").expect(42, "rank 4", "MPI_Abort")
		aborted := c.ranks("2")[4]
		equal(c.t, "the rank that aborted", fmt.Sprint(aborted.State, " ", *aborted.ExitCode), "failed 42")
		c.expectNoStrays()
		secret, err := clusterdir.Dir(c.dir).Secret()
		check(c.t, err)
		left, _ := filepath.Glob("/dev/shm/muster-" + secret.Cluster() + "*")
		equal(c.t, "shared memory left", fmt.Sprint(left), "[]")
	})
}

// Open MPI 5's ranks abort as soon as a peer's connection breaks.
func TestCrashIsNotBlamedOnItsPeers(t *testing.T) {
	onEach(t, openMPIs, "mpiabort", func(c *cluster, mpiabort string) {
		for range 3 {
			c.try("run", "-n", "5", mpiabort, "kill").expect(137, "rank 4 on node2 was killed by SIGKILL")
		}
		c.try("run", "-n", "5", mpiabort, "14").expect(14, "rank 4", "MPI_Abort") // the code that they use
	})
}

func TestAbortForAToleratedLossNamesIt(t *testing.T) {
	mpiabort := openMPI5.build(t, "mpiabort")
	c := up(t, 3)
	c.try("run", "-n", "5", "--on-rank-failure", "continue", mpiabort, "kill").expect(137, "rank 4 on node2 was killed by SIGKILL")
}

func TestMPICHsSharedMemoryIsRemoved(t *testing.T) {
	mpihold := mpich5.build(t, "mpihold")
	c := up(t, 1)
	for job, end := range []func(){
		func() { c.run("signal", "1", "KILL") }, // so that no rank is left to be stopped
		func() { c.kill(c.node("node0").KeeperPID) },
	} {
		c.start("run", "-n", "2", mpihold, "0").awaitOutput("ready", 1)
		segment := regexp.MustCompile(`/dev/shm/mpich_shm_\w+`).FindString(procFile(c.awaitRunning(fmt.Sprint(job + 1))[0].PID, "maps"))
		_, err := os.Stat(segment)
		check(t, err)
		end()
		c.await(segment+" to go", func() bool { _, err := os.Stat(segment); return err != nil })
	}
}

func TestRankThatNeverComesFailsTheJob(t *testing.T) {
	onEach(t, libraries, "mpicheck", func(c *cluster, mpicheck string) {
		c.try("run", "-n", "1", mpicheck, ":", "-n", "1", "true").expect(1, "rank 1") // beside a waiting rank
		c.try("run", "-n", "2", mpicheck, ":", "-n", "1", "true").expect(1, "rank 2") // alone on its node
		c.try("run", "-n", "4", mpicheck, ":", "-n", "1", "sh", "-c", "exit 3").expect(3, "rank 4")
		c.try("run", "-n", "1", mpicheck, ":", "-n", "1", "sh", "-c", "kill -9 $$").expect(137, "rank 1")
	})
}

func TestDirectModex(t *testing.T) {
	onEach(t, openMPIs, "mpicheck", func(c *cluster, mpicheck string) {
		c.command("run", "-n", "5", mpicheck).withEnv("OMPI_MCA_pmix_base_async_modex=1", "OMPI_MCA_pmix_base_collect_data=0").
			start().wait().expect(0).expectLines("ok size=5 nodes=3")
	})
}

func TestOpenMPIWithoutPMIxFails(t *testing.T) {
	onEach(t, openMPIs, "mpicheck", func(c *cluster, mpicheck string) {
		c.command("run", "-n", "2", mpicheck).withEnv("MUSTER_PMIX=/no/libpmix.so").start().wait().expect(125, "needs PMIx", "/no/libpmix.so")
		c.command("run", "-n", "2", "sh", "-c", mpicheck+" || exit 9").withEnv("MUSTER_PMIX=none").start().wait().expect(9, "MUSTER_PMIX").expectLines()
	})
}

func (c *cluster) pmixServers() []process {
	return slices.DeleteFunc(c.processes(), func(p process) bool { return !slices.Contains(p.argv, "pmix-server") })
}

func TestPMIxServerRunsOnlyWhenItMayBeNeeded(t *testing.T) {
	needMPI(t, "mpicheck")
	mpihold := openMPI4.build(t, "mpihold")
	c := up(t, 1)
	c.run("run", "-n", "2", "true")
	c.run("run", "-n", "2", "mpicheck")
	c.run("farm", "--array", "1-2", "--", "sh", "-c", "true")
	equal(t, "servers", len(c.pmixServers()), 0)

	run := c.start("run", "-n", "2", mpihold, "0").awaitOutput("ready", 1)
	c.kill(c.pmixServers()[0].pid)
	run.wait().expect(125, "PMIx server")
	c.release()
	for range 2 {
		c.try("run", "-n", "2", mpihold, "0").expect(0).expectLines("ready size=2", "released size=2")
	}
	equal(t, "servers", len(c.pmixServers()), 1)
}

func TestNameService(t *testing.T) {
	onEach(t, libraries, "mpinames", func(c *cluster, mpinames string) {
		c.try("run", "-n", "3", mpinames, "check").expect(0).expectLines("found harbour", "then nothing")
	})
}

func TestJobsConnect(t *testing.T) {
	onEach(t, spawners, "mpinames", func(c *cluster, mpinames string) {
		c.env = append(c.env, "MPIR_CVAR_CH4_NETMOD=ofi") // MPICH's addresses on UCX can be too long for a port's name
		server := c.start("run", "-n", "3", mpinames, "serve").awaitOutput("published", 1)
		c.killDaemon(c.head())
		c.try("run", "-n", "2", mpinames, "call").expect(0).expectLines("met 3")
		server.wait().expect(0).expectLines("published", "met 2")
		equal(c.t, "names left", c.run("kv", "ls", "mpi/"), "")
	})
}

func TestSpawn(t *testing.T) {
	onEach(t, spawners, "mpispawn", func(c *cluster, mpispawn string) {
		c.try("run", "-n", "3", mpispawn, "2").expect(0).expectLines("parent total=5", "child total=5")
		c.try("run", "-n", "1", mpispawn, "2", "7").expect(7, "spawned job 4")
		c.try("run", "-n", "1", "-H", "node1", "-x", "SPAWN_HOST=node2:2,localhost", mpispawn, "3").expect(0).expectLines("parent total=4", "child total=4")
		for rank, want := range []string{"node2", "node2", "node1"} {
			equal(c.t, "a child's node", c.ranks("6")[rank].Node, want)
		}
		c.expectNoStrays()
	})
}

func TestSpawnThatCannotStartIsAnErrorOfTheCall(t *testing.T) {
	onEach(t, spawners, "mpimisspawn", func(c *cluster, program string) {
		const survived = "refused, then spawned"
		c.try("run", "-n", "1", program, "./absent", "node1,node2").expect(0, "cannot spawn: ./absent: command not found").expectLines(survived)
		c.try("run", "-n", "1", program, program, "node1:many").expect(0, `the hint "host"`, "many").expectLines(survived)
		if several := c.try("run", "-n", "2", program, "./absent", "node1"); strings.HasSuffix(program, openMPI4.name) {
			several.expect(1, "./absent: command not found", "would not tell the other ranks")
		} else {
			several.expect(0).expectLines(survived, survived)
		}
		fatal := c.try("run", "-n", "1", program, "./absent", "node1", "fatal")
		equal(c.t, "the job failed, and said why", fatal.status != 0 && strings.Contains(fatal.stderr, "./absent: command not found"), true)
		c.expectNoStrays()
	})
}

func TestSessions(t *testing.T) {
	onEach(t, []library{openMPI5}, "mpisession", func(c *cluster, mpisession string) {
		c.try("run", "-n", "5", mpisession).expect(0).expectLines("all size=5", "even size=3")
	})
}

func TestPMI2(t *testing.T) {
	if _, err := os.Stat("/usr/include/slurm/pmi2.h"); err != nil {
		skipWithout(t, "Slurm's libpmi2")
	}
	compile(t, "pmi2check", "cc", "-o", executable("pmi2check"), "testdata/pmi2check.c", "-lpmi2")
	t.Parallel()
	c := up(t, 3)
	c.try("run", "-n", "2", "pmi2check").expect(0).expectLines("ok size=2 mapping=(vector,(0,1,2))")
	c.try("run", "-n", "6", "sh", "-ec", "pmi2check").expect(0).expectLines("ok size=6 mapping=(vector,(0,3,2))")
}

func TestMPI4PyFutures(t *testing.T) {
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import mpi4py").Run() != nil {
		skipWithout(t, "Debian's python3-mpi4py")
	}
	script, err := filepath.Abs("testdata/futures.py")
	check(t, err)
	c := up(t, 3)
	c.try("run", "-n", "1", "--host", "node0", python, script, "1").expect(0).expectLines("sum=285 workers=1 nodes=1")
	c.try("run", "-n", "1", python, script, "5").expect(0).expectLines("sum=285 workers=5 nodes=3")
}

func TestHPCC(t *testing.T) {
	needTool(t, "hpcc", "the HPC Challenge benchmark")
	input, err := os.ReadFile("testdata/hpccinf.txt")
	check(t, err)
	for _, nodes := range []int{1, 3} {
		c := up(t, nodes, "--slots", "4")
		c.write("hpccinf.txt", string(input))
		c.run("run", "-n", "4", "--map-by", "node", "hpcc")
		report := c.read("hpccoutf.txt")
		for _, want := range []string{"\nSuccess=1\n", "\nCommWorldProcs=4\n", "\nMPIRandomAccess_Errors=0\n", "PASSED"} {
			equal(t, "the report has "+want, strings.Contains(report, want), true)
		}
		equal(t, "a check failed", strings.Contains(report, "FAILED"), false)
		equal(t, "rank 2's node", c.ranks("1")[2].Node, nodeName(nodes-1))
	}
}

// BenchmarkMPICheck8 runs eight ranks on one node of a running cluster, and by
// turns under the library's own launcher.
func BenchmarkMPICheck8(b *testing.B) {
	for _, l := range libraries {
		b.Run(l.name, func(b *testing.B) {
			job := []string{"-n", "8", l.build(b, "mpicheck")}
			launcher := []string{l.tool(b, "mpiexec")}
			if l.isOpenMPI() {
				launcher = append(launcher, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
			}
			sideBySide(b, up(b, 1, "--slots", "8"), "own", launcher, job, "ok size=8 nodes=1")
		})
	}
}
