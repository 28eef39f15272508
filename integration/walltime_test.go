package integration

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

// endingIn returns the environment of a one-node batch job with so much time left.
// Call it after t.Parallel, which may hold a test back for minutes.
func endingIn(left time.Duration) []string {
	return []string{"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=brief", "SLURM_TASKS_PER_NODE=2", fmt.Sprint("SLURM_JOB_END_TIME=", time.Now().Add(left).Unix())}
}

func TestWorkAvoidsANodeWithTooLittleWalltime(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	brief := c.command("daemon", "--dir", c.dir, "--name", "brief", "--slots", "2").withEnv(endingIn(50 * time.Second)...).start()
	c.awaitNode("brief", "up")
	c.tryFarm("1-4", "echo $MUSTER_NODE", "--timeout", "60s").expect(0).expectLines("node0", "node0", "node0", "node0")

	id := c.farm(shell("11-14", halfHeld)...)
	c.awaitTasks(id, 4, 0)
	brief.terminate()
	c.awaitTasks(id, 2, 0)
	c.release()
	c.run("wait", id)
	equal(t, "the output", c.run("logs", id), seq(11, 14))
}

func TestOwnClusterEndsWhenNoNodeHasTimeLeft(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.env = append(c.env, "MUSTER_DIR="+c.dir)
	const limit = time.Minute
	flags := []string{"--local", "1", "--slots", "2", "--timeout", limit.String()}
	end := time.Now().Add(limit + 10*time.Second) // in which the cluster must start and get half way
	farm := c.command(sweep(flags)...).withEnv(endingIn(time.Until(end))...).start()
	c.awaitUp(1)
	c.awaitHalfWay(2)
	time.Sleep(time.Until(end) - limit + time.Second)
	c.release()
	farm.wait().expect(125, "out of walltime", "12 of 20 tasks done", "state is kept")
	c.awaitNoMusters()

	c.command(append(append([]string{"run"}, flags...), "touch", "late")...).withEnv(endingIn(limit/2)...).start().wait().expect(125, "out of walltime")
	c.run(sweep(flags)...)
	c.expectEachRanOnce()
	equal(t, "the job that was given up ran", exists(c.path("late")), false)
}

func TestSIGTERMAtTheDeadlineReachesJobsLongBeforeTheirKeeper(t *testing.T) {
	t.Parallel()
	terminateJobsFirst(t, endingIn(0), time.Second, 0)
}

func TestSIGTERMAfterSIGCONTReachesJobsBeforeTheirKeeper(t *testing.T) {
	t.Parallel()
	terminateJobsFirst(t, nil, 50*time.Millisecond, syscall.SIGCONT)
}

// terminateJobsFirst sends the keeper a warning, the jobs SIGTERM, and after the scheduler's delay the keeper too.
func terminateJobsFirst(t *testing.T, env []string, delay time.Duration, warning syscall.Signal) {
	c := newCluster(t)
	c.env = append(c.env, "MUSTER_DIR="+c.dir)
	c.command("up", "--local", "1", "--slots", "3").withEnv(env...).start().wait().expect(0)
	const trapping = `trap 'exit 0' TERM; echo >>started; ` + untilReleased + `; echo ran`
	farm, run := c.farm(shell("1-2", trapping)...), c.detach("-n", "1", "sh", "-c", trapping)
	c.await("the traps to be set", func() bool { return len(c.read("started")) == 3 })
	keeper, shells := c.node("node0").KeeperPID, slices.DeleteFunc(c.jobProcesses(""), func(p process) bool { return p.argv[0] != "sh" })
	c.signal(keeper, warning)
	signalAll(shells, syscall.SIGTERM)
	c.await("the shells to go", func() bool { return !slices.ContainsFunc(shells, func(p process) bool { return stateOf(p.pid) != "" }) })
	time.Sleep(delay)
	c.signal(keeper, syscall.SIGTERM)
	c.awaitNoMusters()

	c.release()
	c.run("up", "--local", "1")
	c.try("attach", farm).expect(0).expectLines("ran", "ran")
	equal(t, "the parallel job counts as done", c.job(run).State == "done", false)
}

func TestResultsCountOnceANodeHasOutlivedItsDeadline(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.env = append(c.env, "MUSTER_DIR="+c.dir)
	c.command("up", "--local", "1").withEnv(endingIn(3*time.Second - 2*time.Minute)...).start().wait().expect(0)
	c.tryFarm("1-3", "echo {}").expect(0).expectLines("1", "2", "3")
}
