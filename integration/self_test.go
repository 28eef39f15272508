package integration

import (
	"os"
	"strings"
	"testing"
)

func TestSelf(t *testing.T) {
	needGo(t, "goself")
	t.Parallel()
	c := up(t, 2)
	c.try("run", "-n", "1", "goself", ":", "-n", "2", "goself").expect(0).expectLines(
		"1.0/3 local=0[0 1] app=0/2(0+1) near=true sees=[all node own]",
		"1.1/3 local=1[0 1] app=1/2(1+2) near=true sees=[all node]",
		"1.2/3 local=0[2] app=1/2(1+2) near=false sees=[all]")
	type place struct {
		Size, Apps int
		LocalSize  int `json:"local_size"`
		AppSize    int `json:"app_size"`
		AppLeader  int `json:"app_leader"`
	}
	equal(t, "lookup", decode[place](c, "lookup", "1.2"), place{Size: 3, Apps: 2, LocalSize: 1, AppSize: 2, AppLeader: 1})
}

func TestSelfOutsideAJobIsASingleton(t *testing.T) {
	needGo(t, "goself")
	t.Parallel()
	c := newCluster(t)
	c.program(executable("goself")).start().wait().expect(0).expectLines("0.0/1 local=0[0] app=0/1(0+1) near=true sees=[all node own]")
	left, err := os.ReadDir(c.tmp())
	check(t, err)
	equal(t, "temporary files left", len(left), 0)
}

func TestGoRanksHearOfALoss(t *testing.T) {
	needGo(t, "goself")
	t.Parallel()
	c := up(t, 2)
	run := c.start("run", "-n", "3", "--on-rank-failure", "continue", "goself", "losses").awaitOutput("waiting", 3)
	c.kill(c.awaitRunning("1")[2].PID)
	run.wait().expect(137, "rank 2")
	equal(t, "ranks that heard", strings.Count(run.stdout.String(), "lost 2"), 2)
	equal(t, "ranks that finished", c.job("1").Done, 2)
}
