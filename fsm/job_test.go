package fsm

import (
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// ranks shows each rank as node/local rank/node rank/state, and checks Counts against them.
func (s *script) ranks(id proc.JobID) (ranks []string) {
	s.t.Helper()
	job := must(s.Job(id))
	var counts Counts
	for rank := range proc.Rank(job.Size()) {
		p := s.Processes(job)(rank)
		counts[p.State]++
		ranks = append(ranks, fmt.Sprintf("%s/%d/%d/%v", p.Node.Name, p.LocalRank, p.NodeRank, p.State))
	}
	s.want(fmt.Sprint(counts), job.Counts())
	return ranks
}

func TestSpawnedJobIsNotRetriedAlone(t *testing.T) {
	s := newScript(t, "a")
	parent := s.start(0, 0)
	child := s.ok(&Spawn{Spawner: Spawner{By: RankID{Run: RunID{Job: parent}}}, Apps: []App{{Argv: []string{"b.out"}, Ranks: 1}}}).Job
	s.cancel(child)
	s.refused(fault.Invalid, &Retry{child})
}

func TestSpawnOnNamedHosts(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	spawn := func(ranks int, hosts ...[]string) *Spawn {
		app := App{Argv: []string{"b.out"}, Ranks: ranks}
		return &Spawn{Spawner{By: RankID{Run: RunID{Job: s.start(0, 0)}}}, []App{app, app}, hosts}
	}
	child := must(s.Job(s.ok(spawn(3, []string{"c", "B"}, nil)).Job))
	s.want("[{2 0} {1 0} {2 0} {0 0} {1 0} {2 0}]", child.Spec.Hosts)
	s.refused(fault.Invalid, spawn(1, []string{"d"}))
	s.refused(fault.Invalid, spawn(proc.MaxRanks, []string{"a"}))
}

func TestProcessMapAndNodeRanks(t *testing.T) {
	s := newScript(t, "a", "b")
	first, second := s.start(0, 1, 0, 1), s.start(0, 1, 0)
	s.tell(1, first, News{Started: &Started{PIDs: []int32{70, 71}}}, exit(0, 0))
	s.want("[b/0/0/done a/0/0/pending b/1/1/running]", s.ranks(first))
	s.want("71", s.Processes(must(s.Job(first)))(2).PID)
	s.want("[b/0/2/pending a/0/1/pending]", s.ranks(second))
	s.tell(1, first, exit(2, 0), finished())
	s.want("[b/0/3/pending b/1/4/pending b/2/5/pending]", s.ranks(s.start(0, 1, 1, 1)))
	s.want("[b/0/0/pending b/1/1/pending]", s.ranks(s.start(0, 1, 1)))
	s.tell(0, first, exit(1, 0))
	s.want(`running 0 ""`, s.outcome(first))
	s.tell(0, first, finished())
	s.want(`done 0 ""`, s.outcome(first))
}

func TestSubmissionsAndStartsAreChecked(t *testing.T) {
	s := newScript(t, "a", "b")
	one := App{Argv: []string{"a.out"}, Ranks: 1}
	for _, spec := range []Spec{{}, {Apps: []App{{Ranks: 1}}}, {Apps: []App{one, {Argv: one.Argv}}}, {Apps: []App{one}, After: 7}, {Apps: []App{one}, Hosts: []Host{{Node: 2}}}} {
		s.refused(fault.Invalid, &Submit{spec})
	}
	job := s.ok(&Submit{Spec{Apps: []App{one, one}}}).Job
	on := func(nodes ...proc.Vpid) *Start { return &Start{Job: job, Map: proc.NewMap(nodes)} }
	s.refused(fault.NotFound, &Signal{To: proc.Name{Job: job}, Number: 10})
	s.ok(&Mark{ID: KeeperID{1, 1}, State: Suspect})
	s.refused(fault.Invalid, on(0))
	s.refused(fault.Conflict, on(0, 1))
	s.ok(on(0, 0))
	s.refused(fault.Conflict, on(0, 0))
	s.refused(fault.Conflict, &Stop{Job: job, Outcome: Outcome{Cause: Verdict}, Only: &Phase{State: Pending}})
	s.refused(fault.NotFound, &Signal{To: proc.Name{Job: job, Rank: 2}, Number: 10})
	s.ok(&Signal{To: proc.Name{Job: job, Rank: proc.RankWildcard}, Number: 10})
	s.want("1 1", s.Processes(must(s.Job(job)))(1).App, len(must(s.Job(job)).Run.Signals))
}

func TestFirstCrashDecidesTheStatus(t *testing.T) {
	s := newScript(t, "a", "b")
	job := s.start(1, 0, 0, 1)
	s.tell(1, job, News{Exited: &Exited{Rank: 2, Code: 139, Signal: "SIGSEGV"}}, finished())
	s.tell(0, job, exit(0, 3), News{Exited: &Exited{Rank: 1, Code: 143, Stopped: true}}, finished())
	s.ok(&Stop{Job: job, Outcome: Outcome{Cause: Cancellation}})
	s.want(`failed 139 "rank 2 on b was killed by SIGSEGV"`, s.outcome(job))
	s.want("[a/0/0/failed a/1/1/cancelled b/0/0/failed]", s.ranks(job))
}

func TestNodeLossAndRestarts(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	job := s.start(1, 0, 1)
	s.tell(0, job, exit(0, 1), finished()) // it crashed of its peer's loss
	s.ok(&Mark{ID: KeeperID{1, 1}, State: Lost})
	s.want(`pending 0 "" node b was lost`, s.outcome(job), must(s.Job(job)).Earlier[0].Reason)
	late := []News{{Run: RunID{job, 0}, Exited: &Exited{Rank: 0, Code: 9}}}
	s.refused(fault.Evicted, &Report{From: KeeperID{1, 1}, News: late})
	s.refused(fault.Conflict, &Start{Job: job, Map: proc.NewMap([]proc.Vpid{0, 2})})
	s.ok(&Start{Job: job, Attempt: 1, Map: proc.NewMap([]proc.Vpid{0, 2})})
	s.ok(&Report{From: KeeperID{0, 1}, First: 2, News: late})

	s.ok(joining("c", "c", 1)) // only the daemon restarted
	s.want(`running 0 ""`, s.outcome(job))
	s.ok(joining("c", "c", 2))
	s.want(`running 125 "node c restarted"`, s.outcome(job))
	s.tell(0, job, finished())
	s.want(`failed 125 "node c restarted" true`, s.outcome(job), s.Idle())
	s.want("[a/0/0/cancelled c/0/0/failed]", s.ranks(job))
}

func TestCancelledJobIsNotRestarted(t *testing.T) {
	s := newScript(t, "a")
	job := s.start(5, 0)
	s.ok(&Stop{Job: job, Outcome: Outcome{Cancellation, 143, "asked"}})
	s.ok(&Mark{ID: KeeperID{0, 1}, State: Left})
	s.want(`cancelled 143 "asked"`, s.outcome(job))
}

func fenced(rank proc.Rank, key string) News {
	return News{Fenced: &Fenced{Cards: []Card{{Rank: rank, Key: key, Value: proc.ValueOf("v")}}}}
}

func TestReportsApplyOnce(t *testing.T) {
	s := newScript(t, "a", "b")
	job := s.start(0, 0, 1)
	news := []News{fenced(0, "k"), {Exited: &Exited{Fences: 1}}}
	news[0].Run.Job, news[1].Run.Job = job, job
	for _, some := range [][]News{news[:1], news, news} {
		s.ok(&Report{From: KeeperID{0, 1}, News: some})
	}
	run := must(s.Job(job)).Run
	s.want("2 1 0 1 1", s.Node(0).Reported, run.Fence.Entered, run.Fence.Completed, run.Succeeded, s.Revision())
	s.ok(joining("a", "a", 2))
	s.want("0", s.Node(0).Reported)
	s.refused(fault.Evicted, &Report{From: KeeperID{0, 1}, First: 2, News: news})
}

func TestFences(t *testing.T) {
	s := newScript(t, "a", "b")
	job := s.start(0, 0, 1)
	fence := func() string {
		f := must(s.Job(job)).Run.Fence
		text := fmt.Sprint(f.Completed)
		for _, card := range f.Released {
			text += " " + card.Key
		}
		return text
	}
	s.tell(1, job, fenced(1, "b1"))
	s.want("0 [b1=v]", fence(), s.list(Scope{Kind: ProcessScope, ID: 1, Rank: 1}, "", ""))
	s.tell(0, job, fenced(0, "a1"))
	s.tell(0, job, fenced(0, "a2"))
	s.want("1 b1 a1", fence())
	s.tell(1, job, fenced(1, "b2"))
	s.want("2 a2 b2", fence())
}

func TestDeserters(t *testing.T) {
	const deserted = `running 1 "rank 1 exited while other ranks wait for it in a fence"`
	t.Run("before the fence", func(t *testing.T) {
		s := newScript(t, "a", "b")
		job := s.start(0, 0, 1)
		s.tell(1, job, exit(1, 0))
		s.want(`running 0 ""`, s.outcome(job))
		s.tell(0, job, fenced(0, "k"))
		s.want(deserted, s.outcome(job))
	})
	t.Run("during it", func(t *testing.T) {
		s := newScript(t, "a", "b")
		job := s.start(0, 0, 1)
		s.tell(0, job, fenced(0, "k"))
		s.tell(1, job, exit(1, 0))
		s.want(deserted, s.outcome(job))
	})
	t.Run("after entering it", func(t *testing.T) {
		s := newScript(t, "a", "b")
		job := s.start(0, 0, 1)
		s.tell(1, job, fenced(1, "k"), News{Exited: &Exited{Rank: 1, Fences: 1}})
		s.tell(0, job, fenced(0, "k"))
		s.want(`running 0 ""`, s.outcome(job))
		s.tell(0, job, fenced(0, "k"))
		s.want(deserted, s.outcome(job))
	})
}
