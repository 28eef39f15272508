package keeper

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// running returns a rig that runs job 1, with one rank.
func running(t *testing.T, spec fsm.Spec) *rig {
	r := newRig(t)
	r.order(job(1))
	r.send(1, spec, 0)
	r.expect("resume", "start 1")
	r.expectNews(0, "started [1]")
	return r
}

func TestOlderOrdersAreRefused(t *testing.T) {
	r := running(t, fsm.Spec{})
	kept := []PartOrder{job(1)}
	for _, orders := range []Orders{{Epoch: 1, Index: 9, Parts: kept}, {Epoch: 2, Index: 5, Parts: kept}, {Epoch: 2, Index: 5, Parts: kept}} {
		if needs := must(r.obey(t.Context(), orders)); needs != nil {
			t.Errorf("a running part needs %+v", needs)
		}
	}
	for _, orders := range []Orders{{Epoch: 2, Index: 4}, {Epoch: 1, Index: 99, LeaseUntil: time.Hour}} {
		if _, err := r.obey(t.Context(), orders); !errors.Is(err, fault.Conflict) {
			t.Errorf("%+v gave %v", orders, err)
		}
	}
	r.expect()
	r.now.Add(int64(time.Second))
	r.expect("pause")
}

func TestOnlyOrderedPartsStartAndOnlyOnce(t *testing.T) {
	r := newRig(t)
	if needs := r.order(job(1)); !slices.Equal(needs, []Need{{Run: job(1).Run, Launch: true}}) {
		t.Errorf("got needs %+v", needs)
	}
	r.send(2, fsm.Spec{}, 0)
	r.send(1, fsm.Spec{}, 0, 1, 0)
	r.send(1, fsm.Spec{}, 0, 1, 0)
	r.expectNews(0, "started [1 2]")
	r.process(1).exit(0)
	r.process(2).exit(0)
	r.working.Wait()
	r.expect("resume", "start 1", "start 2")
}

func TestNoLeaseNoStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		l := newLease(Config{Starter: r, Clock: r.clock, Solitude: time.Hour}, t.Context().Done(), nil)
		go func() { _, _ = spawn(t.Context(), l, child.Spec{Argv: []string{"a.out"}, Files: []uintptr{0}}) }()
		r.now.Store(int64(time.Minute))
		synctest.Wait()
		l.extend(time.Minute) // it ran out on the way
		synctest.Wait()
		r.expect("pause")
		l.extend(2 * time.Minute)
		r.expect("resume", "start 1")
	})
}

func TestPartStoppedBeforeItHasALeaseNeverStarts(t *testing.T) {
	r := newRig(t)
	part := job(1)
	must(r.obey(t.Context(), Orders{Parts: []PartOrder{part}}))
	r.send(1, fsm.Spec{}, 0)
	part.Stop = true
	r.order(part)
	r.expectNews(0, "finished")
	r.expect("resume")
}

func TestDisownedPartsDieBeforeTheRestResume(t *testing.T) {
	r := running(t, fsm.Spec{})
	r.order(job(1), job(2))
	r.send(2, fsm.Spec{}, 0)
	r.expectNews(1, "started [2]")
	r.now.Store(int64(r.leaseEnd()))
	r.expect("start 2", "pause")
	r.order(job(2))
	r.expect("end 1 within 0s", "resume")
}

func TestStopIsGentleAndSignalsComeOnce(t *testing.T) {
	r := running(t, fsm.Spec{})
	part := job(1)
	for _, signal := range []fsm.Signal{{Number: 10}, {To: proc.Name{Rank: 1}, Number: 11}, {To: proc.Name{Rank: proc.RankWildcard}, Number: 12}} {
		part.Signals = append(part.Signals, signal)
		r.order(part)
	}
	part.Stop = true
	r.order(part)
	r.expect("signal 1 with 10", "signal 1 with 12", "end 1 within 1m0s")
	r.expectNews(1, "rank 0 exited 143, stopped true", "finished")
}

func TestKeeperLeftAloneKillsEverything(t *testing.T) {
	r := running(t, fsm.Spec{})
	r.now.Add(int64(2 * time.Hour))
	r.expect("pause", "end 1 within 0s")
	<-r.Left()
	if c := must(r.journal.collect(t.Context(), 1)); !c.Left || len(c.News) > 0 {
		t.Errorf("got %+v; how the ranks ended is not their own doing", c)
	}
}

func TestNewsIsKeptUntilCommitted(t *testing.T) {
	r := running(t, fsm.Spec{})
	r.process(1).exit(3)
	for range 2 {
		r.expectNews(0, "started [1]", "rank 0 exited 3", "finished")
	}
	r.expectNews(2, "finished")
	if c := must(r.journal.collect(t.Context(), 0)); c.First != 2 || len(c.News) != 1 {
		t.Errorf("a restarted daemon got %+v", c)
	}
}

func TestFailedStartIsReported(t *testing.T) {
	r := newRig(t)
	r.order(job(1))
	r.send(1, fsm.Spec{Apps: []fsm.App{{Argv: []string{"missing"}}}}, 0)
	r.expectNews(0, "failed 127: missing: not found (on n)", "finished")
}

func TestStdinIsNotWrittenTwice(t *testing.T) {
	r := running(t, fsm.Spec{Stdin: new(proc.Rank(0))})
	for _, c := range []struct {
		piece Input
		want  InputProgress
	}{
		{Input{Data: []byte("abc")}, InputProgress{Offset: 3}},
		{Input{Data: []byte("abc")}, InputProgress{Offset: 3}},
		{Input{Offset: 1, Data: []byte("bcde")}, InputProgress{Offset: 5}},
		{Input{Data: []byte("a")}, InputProgress{Offset: 5}},
		{Input{Offset: 6, Data: []byte("g"), EOF: true}, InputProgress{Offset: 5}},
		{Input{Offset: 5, Data: []byte("fg"), EOF: true}, InputProgress{Offset: 7, Closed: true}},
	} {
		c.piece.Run = job(1).Run
		if got := must(r.writeInput(t.Context(), c.piece)); got != c.want {
			t.Fatalf("%q at %d gave %+v, want %+v", c.piece.Data, c.piece.Offset, got, c.want)
		}
	}
	if got := must(io.ReadAll(r.process(1).stdin)); string(got) != "abcdefg" {
		t.Errorf("the rank read %q", got)
	}
}

func TestFenceWaitsForAllRanksAndTheLastPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		announced, passed := make(chan int, 9), make(chan error, 9)
		x := &exchange{announce: func(cards []fsm.Card) { announced <- len(cards) }}
		x.open([]proc.Rank{0, 1})
		enter := func(ctx context.Context, rank proc.Rank) {
			go func() { passed <- x.fence(ctx, rank, 7) }()
		}
		check := func(fences, ranks int) {
			t.Helper()
			if synctest.Wait(); len(announced) != fences || len(passed) != ranks {
				t.Fatalf("%d fences announced and %d ranks through, want %d and %d", len(announced), len(passed), fences, ranks)
			}
		}
		must(0, x.put(0, "own", "v"))
		enter(t.Context(), 0)
		x.release(Releasing{Fence: 1, Last: true})
		check(0, 0)
		enter(t.Context(), 1)
		check(1, 0)
		x.release(Releasing{Fence: 1, Cards: []fsm.Card{{Key: "far", Value: proc.ValueOf("v")}}})
		check(1, 0)
		x.release(Releasing{Fence: 1, Last: true})
		check(1, 2)
		enter(t.Context(), 1) // the same call again
		check(1, 3)
		if value, _ := x.get("far"); value != "v" || <-announced != 1 {
			t.Errorf("got %q from another node, or the own card was not sent", value)
		}
	})
}

func TestEnvironmentRules(t *testing.T) {
	submitter := "HOME=/me SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=0 PMI_RANK=5 PMIX_RANK=5 PMIX_MCA_gds=hash OMPI_MCA_btl=tcp " +
		"OMPI_COMM_WORLD_RANK=5 MUSTER_RANK=5 MUSTER_OTHER=1 NSLOTS_MINE=1 NOTE=PMI_FD=3"
	node := "HOME=/root TOKEN=private SLURM_JOB_ID=2 SLURM_PROCID=3 SLURM_STEP_ID=0 PMI_FD=9 CUDA_VISIBLE_DEVICES=1"
	want := "HOME=/me PMIX_MCA_gds=hash OMPI_MCA_btl=tcp MUSTER_OTHER=1 NSLOTS_MINE=1 NOTE=PMI_FD=3 SLURM_JOB_ID=2 CUDA_VISIBLE_DEVICES=1 OWN=1"
	if got := strings.Join(jobEnv(strings.Fields(submitter), strings.Fields(node), "OWN=1"), " "); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestEachRankIsToldItsPlace(t *testing.T) {
	r := newRig(t)
	r.order(job(4))
	r.send(4, fsm.Spec{Dir: "/home", Env: []string{"A=1"}}, 0, 1, 0)
	r.expectNews(0, "started [1 2]")
	const shared = "A=1 MUSTER_DIR=/cluster MUSTER_NODE=n MUSTER_JOB=4 MUSTER_ATTEMPT=0 MUSTER_SIZE=3 PMI_FD=3 PMI_SIZE=3 "
	for pid, own := range map[int]string{1: "MUSTER_RANK=0 PMI_RANK=0 MUSTER_LOCAL_RANK=0", 2: "MUSTER_RANK=2 PMI_RANK=2 MUSTER_LOCAL_RANK=1"} {
		spec := r.process(pid).spec
		for variable := range strings.FieldsSeq(shared + own) {
			if !slices.Contains(spec.Env, variable) || spec.Dir != "/home" {
				t.Errorf("process %d, in %s, lacks %s: %q", pid, spec.Dir, variable, spec.Env)
			}
		}
	}
}
