package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/topology"
)

const printPlace = "echo $MUSTER_RANK $MUSTER_NODE"

func TestMpirunFlags(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	check(t, os.Mkdir(c.path("sub"), 0o700))
	c.write("hosts", "node2\r\nnode0\r\n")
	c.write("counted", "node1:2\nnode2\nnode1\n")
	for _, test := range []struct {
		flags, script string
		want          []string
	}{
		{"-np 3 -N 1 --allow-run-as-root", printPlace, []string{"0 node0", "1 node1", "2 node2"}},
		{"--host node1:1,node2 -np 3", printPlace, []string{"0 node1", "1 node2", "2 node2"}},
		{"-H node1,node2", printPlace, []string{"0 node1", "1 node2"}},
		{"-n 2 --map-by socket --bind-to core", printPlace, []string{"0 node0", "1 node0"}},
		// These are the placements that Hydra makes.
		{"-hosts node1,node2 -n 3", printPlace, []string{"0 node1", "1 node2", "2 node1"}},
		{"-f hosts", printPlace, []string{"0 node2", "1 node0"}},
		{"-f counted -n 7", printPlace, []string{"0 node1", "1 node1", "2 node2", "3 node1", "4 node1", "5 node1", "6 node2"}},
		{"-ppn 1 -n 4", printPlace, []string{"0 node0", "1 node1", "2 node2", "3 node0"}},
		{"-f hosts -ppn 3 -n 4", printPlace, []string{"0 node2", "1 node2", "2 node2", "3 node0"}},
		{"-machinefile hosts -map-by node -n 2", printPlace, []string{"0 node2", "1 node0"}},
		{"-n 1 -x A=1 -genv B 2 -env C=3 -x A=4 --mca btl self", "echo $A$B$C $OMPI_MCA_btl", []string{"423 self"}},
		{"-n 1 -x CUDA_VISIBLE_DEVICES=7 -x PMI_RANK=9", "echo $CUDA_VISIBLE_DEVICES $PMI_RANK", []string{"7 0"}},
		{"-n 1 -wdir sub", "pwd -P", []string{c.path("sub")}},
		{"-n 2 -l", "echo a; printf b", []string{"[0] a", "[0] b", "[1] a", "[1] b"}},
	} {
		c.try(slices.Concat([]string{"run"}, strings.Fields(test.flags), []string{"sh", "-c", test.script})...).expect(0).expectLines(test.want...)
	}
	c.try("run", "--tag-output", "-n", "1", "sh", "-c", "echo out; echo err >&2").expect(0, "[15,0]<stderr>:err").expectLines("[15,0]<stdout>:out")
	c.try("run", "--display-map", "true").expect(125, "--display-map is not implemented")
	c.try("run", "--bind-to", "l3cache", "true").expect(125, "l3cache is not implemented")
	c.try("run", "-wdir", "missing", "true").expect(125, "missing")
}

func TestCalledAsMpiexec(t *testing.T) {
	t.Parallel()
	needMPI(t, "mpicheck")
	c := newCluster(t)
	check(t, os.Symlink(executable("muster"), c.path("mpirun")))
	check(t, os.Link(executable("muster"), c.path("mpiexec")))
	for _, name := range []string{"mpirun", "mpiexec"} { // each starts a cluster of its own
		c.program(c.path(name), "--oversubscribe", "-np", "2", "mpicheck", ":", "mpicheck").start().wait().expect(0).expectLines("ok size=3 nodes=1")
	}
}

func TestMpirunOnARunningCluster(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	mpirun := c.path("mpirun")
	check(t, os.Symlink(executable("muster"), mpirun))
	c.program(mpirun, "--host", "node2,node0", "sh", "-c", printPlace).start().wait().expect(0).expectLines("0 node2", "1 node0")
	c.program(mpirun, "-H", "node2", "sh", "-c", printPlace, ":", "-H", "node1", "-n", "2", "sh", "-c", printPlace).start().wait().
		expect(0).expectLines("0 node2", "1 node1", "2 node1")
	c.program(mpirun, "-V").start().wait().expect(0).expectLines(strings.TrimSpace(c.run("version")))
	c.program("env", "OMPI_MCA_rmaps_base_oversubscribe=yes", mpirun, "-n", "7", "true").start().wait().expect(0)
	c.program("env", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", mpirun, "-n", "7", "true").start().wait().expect(0)
	c.program("env", "MPIEXEC_TIMEOUT=1", mpirun, "-n", "1", "sleep", "1000").start().wait().expect(124)
}

func TestProgramIsFoundInTheWorkingDirectory(t *testing.T) {
	onEach(t, []library{openMPI4}, "mpicheck", func(c *cluster, mpicheck string) {
		check(c.t, os.Symlink(executable(mpicheck), c.path("a.out")))
		check(c.t, os.Symlink(executable(mpicheck), c.path("echo")))
		c.try("run", "-n", "3", "a.out").expect(0).expectLines("ok size=3 nodes=2")
		c.try("run", "-n", "1", "echo", "the PATH comes first").expect(0).expectLines("the PATH comes first")
	})
}

const printCPUs = "sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status"

func TestBindingKeepsJobsApartAndWithinTheNodesCPUs(t *testing.T) {
	t.Parallel()
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	c := up(t, 1, "--slots", "4")
	unbound := c.run("run", "-n", "1", "sh", "-c", printCPUs)
	if allowed.Count() > 1 {
		first := c.start("run", "-n", "1", "--bind-to", "hwthread", "sh", "-c", printCPUs+"; "+untilReleased).awaitOutput("\n", 1)
		second := c.run("run", "-n", "1", "--bind-to", "hwthread", "sh", "-c", printCPUs)
		if taken := first.stdout.String(); second == taken || second == unbound || taken == unbound {
			t.Errorf("two jobs were bound to %q and %q, of %q", taken, second, unbound)
		}
		c.release()
		first.wait().expect(0)
		equal(t, "an unbound job after those", c.run("run", "-n", "1", "sh", "-c", printCPUs), unbound)
	}
	c.run("down")

	last := 1023
	for !allowed.IsSet(last) {
		last--
	}
	needTool(t, "taskset", "util-linux")
	c.program("taskset", "-c", fmt.Sprint(last), executable("muster"), "up").start().wait().expect(0)
	for _, level := range []string{"core", "numa", "package"} {
		c.try("run", "-n", "2", "--bind-to", level, "sh", "-c", printCPUs).expect(0).expectLines(fmt.Sprint(last), fmt.Sprint(last))
	}
}

func TestHybridMappingsFitTheHost(t *testing.T) {
	t.Parallel()
	shape := topology.Shape()
	c := up(t, 2, "--slots", fmt.Sprint(shape.Threads))
	whole := strings.TrimSpace(c.run("run", "-n", "1", "sh", "-c", printCPUs))
	allCores := fmt.Sprint("slot:PE=", shape.Cores)
	c.try("run", "--map-by", allCores, "sh", "-c", "echo $MUSTER_NODE $("+printCPUs+")").expect(0).expectLines("node0 "+whole, "node1 "+whole)
	c.try("run", "--map-by", allCores, "-n", "3", "true").expect(125, "cannot fit")
	c.try("run", "--map-by", allCores, "--bind-to", "numa", "true").expect(125, "cannot go with --bind-to numa")

	for mapBy, parts := range map[string]int{"ppr:1:socket": shape.Packages, "ppr:1:core": shape.Cores, "ppr:1:numa:PE=1": shape.NUMAs} {
		seats := strings.Fields(c.run("run", "--host", "node1", "--map-by", mapBy, "sh", "-c", printCPUs))
		equal(t, "ranks of "+mapBy, len(seats), parts)
		equal(t, "distinct seats of "+mapBy, len(slices.Compact(slices.Sorted(slices.Values(seats)))), parts)
		equal(t, "lines of a dry run", strings.Count(c.run("run", "--local", "2", "--slots", "1024", "--dry-run", "--map-by", mapBy), "\n"), 1+2*parts)
	}
}

func TestReportedBindingsAreTheRanksOwn(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	for flags, want := range map[string]string{
		"--bind-to none": "is not bound, and may use CPUs %s\n",
		"--bind-to core": "(CPUs %s)\n",
		fmt.Sprint("--use-hwthread-cpus --map-by slot:PE=", topology.Shape().Threads): "(CPUs %s)\n",
	} {
		ran := c.try(append(strings.Fields("run -n 1 --report-bindings "+flags), "sh", "-c", printCPUs)...)
		ran.expect(0, "rank 0 on node0 ", fmt.Sprintf(want, strings.TrimSpace(ran.stdout)))
	}
	c.run("node", "add", "node1")
	c.try("run", "-n", "3", "--rank-by", "node", "sh", "-c", "echo $MUSTER_RANK $MUSTER_NODE").expect(0).expectLines("0 node0", "1 node1", "2 node0")
}

func TestRankfileBindsToItsCores(t *testing.T) {
	t.Parallel()
	c := up(t, 1, "--slots", "4")
	unbound := strings.TrimSpace(c.run("run", "-n", "1", "sh", "-c", printCPUs))
	first := strings.TrimSpace(c.run("run", "-n", "1", "--bind-to", "core", "sh", "-c", printCPUs))
	c.write("ranks", "rank 0=node0 slot=0\nrank 1=node0\nrank 2=node0 slot=0:0\nrank 3=node0 slot=*\n")
	c.try("run", "--rankfile", "ranks", "sh", "-c", "echo $MUSTER_RANK $("+printCPUs+")").expect(0).
		expectLines("0 "+first, "1 "+unbound, "2 "+first, "3 "+unbound)
	c.try("run", "--rankfile", "ranks", "--bind-to", "none", "true").expect(125, "cannot go with --bind-to none")
	c.write("ranks", "rank 0=node0 slot=0\nrank 1=node0 slot=4000\n")
	c.try("run", "--rankfile", "ranks", "echo", "ran").expect(125, "rank 1", "no core 4000").expectLines()
}
