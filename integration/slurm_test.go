package integration

import (
	"strings"
	"testing"
)

func TestSlurmScriptIsCancelledAndSubmittedAgain(t *testing.T) {
	t.Parallel()
	c := newSlurmCluster(t)
	c.write("inputs", seq(1, 20))
	c.write("sim", strings.ReplaceAll(halfHeld, "{}", "$1"))
	script := "muster farm --dir " + c.dir + " --iface lo --name sweep --keep-order --each inputs -- sh sim {}"
	first := c.sbatch("n[1-3]", script)
	c.awaitUp(3)
	c.awaitHalfWay(6)
	c.tool("scancel", first)
	c.awaitEmptyQueue()
	c.awaitNoMusters()

	c.release()
	second := c.sbatch("n[2-4]", script+" >results; echo status $?")
	c.awaitEmptyQueue()
	c.awaitNoMusters()
	equal(t, "the script succeeded", strings.HasSuffix(c.read(second+".out"), "status 0\n"), true)
	c.expectEachRanOnce()
	c.run("up", "--local", "1")
	equal(t, "the output", c.run("logs", "2"), seq(1, 20))
}

func TestMPIJobUnderSlurmOutlivesADaemon(t *testing.T) {
	needMPI(t, "mpihold")
	c := newSlurmCluster(t)
	id := c.sbatch("n[1-3]", "muster run --iface lo --map-by node -n 3 mpihold 0; echo status $?")
	c.await("the ranks to be ready", func() bool { return strings.Contains(c.read(id+".out"), "ready size=3\n") })
	for _, p := range c.jobProcesses("") {
		equal(t, "a rank's batch job", p.getenv("SLURM_JOB_ID"), id)
		equal(t, "a rank's step", p.getenv("SLURM_STEP_ID")+p.getenv("SLURM_PROCID"), "")
	}
	c.killDaemon(c.head())
	c.release()
	c.awaitEmptyQueue()
	equal(t, "the job finished", strings.HasSuffix(c.read(id+".out"), "released size=3\nstatus 0\n"), true)
	c.awaitNoMusters()
}

func TestOneDeadNodeUnderSlurmEndsNoOther(t *testing.T) {
	t.Parallel()
	c := newSlurmCluster(t)
	id := c.sbatch("n[1-3]", "muster up --iface lo "+shortTimeout+"; "+untilReleased)
	c.await("the cluster to be up", func() bool { return strings.Contains(c.read(id+".out"), "3 nodes are up") })
	c.try("run", "--timeout", "1m", "--map-by", "ppr:1:node", "printenv", "SLURMD_NODENAME").expect(0).expectLines("n1", "n2", "n3")
	c.kill(c.node("n2").KeeperPID)
	c.awaitNode("n2", "lost")
	c.try("run", "--map-by", "ppr:1:node", "printenv", "SLURMD_NODENAME").expect(0).expectLines("n1", "n3")
}

func TestSrunMusterDaemon(t *testing.T) {
	t.Parallel()
	c := newSlurmCluster(t)
	const script = "srun --ntasks=$SLURM_NNODES --ntasks-per-node=1 muster daemon --iface lo"
	c.sbatch("n[1-3]", script)
	c.awaitUp(3)
	c.expectUp("n1 n2 n3")
	equal(t, "the slots of a node", c.node("n3").Slots, 2)
	c.run("kv", "put", "key", "kept")
	c.run("down")
	c.awaitEmptyQueue()

	c.sbatch("n[3-4]", script)
	c.awaitUp(2)
	c.expectUp("n3 n4")
	equal(t, "the value", c.run("kv", "get", "key"), "kept")
}

func TestSlurmTellsTheDeadline(t *testing.T) {
	t.Parallel()
	c := newSlurmCluster(t)
	id := c.sbatch("n[1-2]", "for limit in 5m 15m; do muster run --iface lo --timeout $limit true; echo status $?; done")
	c.awaitEmptyQueue()
	if out := c.read(id + ".out"); !strings.HasPrefix(out, "status 0\nmuster: out of walltime") || !strings.HasSuffix(out, "status 125\n") {
		t.Errorf("with 10 minutes of walltime, the script printed:\n%s", out)
	}
}
