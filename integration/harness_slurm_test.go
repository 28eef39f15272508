package integration

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
)

const slurmConf = `ClusterName=test
SlurmctldHost=@host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=@dir/munge.socket
StateSaveLocation=@dir/state
SlurmctldPidFile=@dir/slurmctld.pid
SlurmdSpoolDir=@dir/%n
SlurmdPidFile=@dir/%n.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
NodeName=n[1-4] NodeHostname=@host NodeAddr=127.0.0.1 Port=[7001-7004] CPUs=2
PartitionName=all Nodes=ALL Default=YES
`

// newSlurmCluster starts a real Slurm with the nodes n1 to n4, in a network
// namespace of its own. Muster's directory is the same for every batch job.
func newSlurmCluster(t *testing.T) *cluster {
	t.Helper()
	for tool, from := range map[string]string{"munged": "munge", "slurmctld": "slurmctld", "slurmd": "slurmd", "sbatch": "slurm-client"} {
		needTool(t, tool, from)
	}
	c, _ := newNetworkCluster(t, 0)
	dir := c.path("slurm")
	check(t, os.Mkdir(dir, 0o700))
	hostname, err := os.Hostname()
	check(t, err)
	hostname, _, _ = strings.Cut(hostname, ".")
	c.write("slurm/slurm.conf", strings.NewReplacer("@host", hostname, "@dir", dir).Replace(slurmConf))
	c.write("slurm/munge.key", rand.Text()+rand.Text())
	c.env = append(c.env, "SLURM_CONF="+dir+"/slurm.conf", "MUSTER_DIR="+c.dir)

	c.serve("munged", "--foreground", "--force", "--key-file="+dir+"/munge.key", "--socket="+dir+"/munge.socket",
		"--pid-file="+dir+"/munge.pid", "--seed-file="+dir+"/munge.seed")
	c.await("munged to listen", func() bool { return exists(dir + "/munge.socket") })
	c.serve("slurmctld", "-D")
	c.await("slurmctld to listen", func() bool { return exists(dir + "/state/clustername") })
	for _, name := range []string{"n1", "n2", "n3", "n4"} {
		// slurmd needs /sys/fs/cgroup, which `ip netns exec` hides.
		c.on(host{}).serve("nsenter", "--net=/run/netns/"+c.netns, "slurmd", "-D", "-N", name)
	}
	c.await("Slurm's nodes to be idle", func() bool { return c.program("sinfo", "-h", "-o", "%D %t").start().wait().stdout == "4 idle\n" })
	t.Cleanup(func() {
		c.tool("scancel", "--partition=all")
		c.awaitEmptyQueue()
	})
	return c
}

// sbatch submits a script for some nodes, and returns the batch job's id. Its output goes to ID.out.
func (c *cluster) sbatch(nodes, script string) string {
	c.t.Helper()
	id := strings.TrimSpace(c.tool("sbatch", "--parsable", "--nodelist="+nodes, "--ntasks-per-node=2", "--time=10", "--output=%j.out", "--wrap", script))
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("batch job %s printed:\n%s", id, abridge(c.read(id+".out")))
		}
	})
	return id
}

func (c *cluster) awaitEmptyQueue() {
	c.t.Helper()
	c.await("the batch jobs to end", func() bool { return c.tool("squeue", "-h") == "" })
}
