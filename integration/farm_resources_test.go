package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// mostAtOnce reads and empties a file in which tasks mark their starts and ends.
func (c *cluster) mostAtOnce() (most int) {
	running := 0
	for _, mark := range lines(c.read("marks")) {
		running += map[string]int{"+": 1, "-": -1}[mark]
		most = max(most, running)
	}
	c.write("marks", "")
	return most
}

func TestResourcesBoundWhatRunsAtOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.found("node0", "--cpus", "6", "--mem", "4G", "--gpus", "0,1,2")
	for flag, want := range map[string]int{"--cpus=1": 6, "--cpus=3": 2, "--mem=1G": 4, "--gpus=1": 3, "--max-running=5": 5} {
		id := c.farm(shell(fmt.Sprint("0-", 2*want), "echo + >> marks; until [ -e go$MUSTER_JOB ]; do sleep 0.05; done; echo - >> marks", flag)...)
		c.awaitTasks(id, want, 0)
		c.await("their marks", func() bool { return len(lines(c.read("marks"))) >= want })
		c.write("go"+id, "")
		c.run("wait", id)
		equal(t, flag, c.mostAtOnce(), want)
	}
}

func TestMaxRunningHoldsAcrossNodes(t *testing.T) {
	t.Parallel()
	c := up(t, 3)
	c.tryFarm("1-40", "echo + >> marks; sleep 0.02; echo - >> marks", "--max-running", "2").expect(0)
	equal(t, "most at once", c.mostAtOnce(), 2)
}

func TestEachDeviceGoesToOneTask(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.env = append(c.env, "CUDA_VISIBLE_DEVICES=4,5,6,7")
	c.found("node0", "--cpus", "4")
	id := c.farm(shell("1-2", "echo $CUDA_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES; "+untilReleased, "--gpus", "2")...)
	c.awaitTasks(id, 2, 0)
	c.release()
	c.try("attach", id).expect(0).expectLines("4,5/4,5", "6,7/6,7")
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	t.Parallel()
	c := up(t, 1, "--slots", "1")
	c.awaitRunning(c.detach("sh", "-c", untilReleased))
	low := c.farm(shell("1-3", "echo low >> order")...)
	c.farm(shell("1-3", "echo high >> order", "--priority", "1")...)
	c.expectWhy(low, "wait for room", "job 1")
	c.release()
	c.run("wait", low)
	equal(t, "order", c.read("order"), "high\nhigh\nhigh\nlow\nlow\nlow\n")
}

func TestEndlessFarmStarvesNobody(t *testing.T) {
	t.Parallel()
	c := up(t, 2)
	id := c.farm("--array", "1-1000000", "sleep", "0.05")
	c.awaitJob(id, "tasks done", func(j job) bool { return j.Done > 0 })
	c.try("run", "-n", "4", "echo", "wide").expect(0).expectLines("wide", "wide", "wide", "wide")
	c.tryFarm("1-2", "echo {}", "--cpus", "2").expect(0).expectLines("1", "2")
	done := c.job(id).Done
	c.awaitJob(id, "more done", func(j job) bool { return j.Done > done })
	c.run("cancel", id)
	c.expectNoStrays()
}

func TestTasksOfSeveralRanks(t *testing.T) {
	t.Parallel()
	needMPI(t, "mpicheck")
	c := up(t, 3)
	r := c.tryFarm("1-3", "mpicheck > /dev/null && echo {} $MUSTER_TASK $MUSTER_RANK/$MUSTER_SIZE", "--ranks", "3", "--keep-order").expect(0)
	equal(t, "lines", len(lines(r.stdout)), 9)
	for i, got := range slices.Collect(slices.Chunk(lines(r.stdout), 3)) {
		slices.Sort(got)
		equal(t, "a task's ranks", strings.Join(got, " "), fmt.Sprintf("%d %d 0/3 %[1]d %[2]d 1/3 %[1]d %[2]d 2/3", i+1, i))
	}
	c.tryFarm("1", "exit $((MUSTER_RANK * 7))", "--ranks", "2", "--retries", "1").expect(1, "status 7")
	equal(t, "attempts", c.tasks("2")[0].Attempts, 2)
	c.tryFarm("1", "sleep 600", "--ranks", "2", "--timeout", "200ms").expect(1, "time limit")
	equal(t, "jobs", len(decode[[]job](c, "jobs")), 3)
	c.expectNoStrays()
}

func TestFarmWaitsForAnotherJobsSuccess(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	first := c.farm(shell("1", untilReleased+"; echo made > input")...)
	second := c.farm(shell("1", "cat input; false", "--after", first)...)
	third := c.farm(shell("1", "echo ran", "--after", second)...)
	c.awaitTasks(first, 1, 0)
	c.expectWhy(second, "waits for job 1")
	c.release()
	c.try("attach", second).expect(1).expectLines("made")
	c.try("attach", third).expect(125, "job 2 did not succeed").expectLines()
}
