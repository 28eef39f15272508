package fsm

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

// Slow attempts, so that failures count at once.
var (
	success = Effort{Millis: 5000}
	failure = Effort{Ending: Errored, Code: 3, Millis: 5000}
)

// farming submits a task for each word.
func farming(name, words string) *Submit {
	tasks := must(tasklist.FromValues(strings.Fields(words)))
	return &Submit{Spec{Name: name, Apps: []App{{Argv: []string{"a.out"}}}, Farm: &FarmSpec{Tasks: tasks, Needs: Resources{CPUs: 1}, MaxDeaths: 3}}}
}

func (s *script) farm(id proc.JobID) *Farm { return must(s.Job(id)).Farm }

// deal gives a node up to n tasks from each lane.
func (s *script) deal(id proc.JobID, node proc.Vpid, n int) {
	s.t.Helper()
	s.ok(&Deal{Job: id, Term: s.Term, Grants: []Grant{{Node: node, Limit: n, Take: [Lanes]int{n, n, n}}}})
}

// end reports the end of tasks that a node holds.
func (s *script) end(id proc.JobID, node proc.Vpid, effort Effort, tasks ...proc.Rank) {
	s.t.Helper()
	hand := s.farm(id).Hand(node)
	news := &TaskNews{Hand: hand.ID}
	for _, task := range tasks {
		for _, held := range hand.Held {
			if held.Task == task {
				news.Ended = append(news.Ended, TaskResult{Ticket: held.Ticket, Effort: effort})
			}
		}
	}
	if o := effort.Output; o.Size() > 0 {
		news.Stored = []Segment{{ID: o.Segment, Size: o.Offset + o.Size(), Holders: []proc.MemberID{s.Node(node).Member, s.Node(node + 1).Member}}}
	}
	s.tell(node, id, News{Tasks: news})
}

// printing is a success whose output, held by the node and the next, ends at that offset.
func (s *script) printing(id proc.JobID, node proc.Vpid, end int64) Effort {
	return Effort{Output: Extent{Segment: s.farm(id).Hand(node).ID.FirstSegment(), Offset: end - 1, Stdout: 1}}
}

func (s *script) lose(node proc.Vpid) { s.ok(&Mark{ID: s.Node(node).ID(), State: Lost}) }

func (s *script) cancel(id proc.JobID) { s.ok(&Stop{Job: id, Outcome: Outcome{Cause: Cancellation}}) }

// tasks gives a letter for each: Done, Failed, Awaited, or a dot.
func (s *script) tasks(id proc.JobID) (letters string) {
	job := must(s.Job(id))
	for task := range proc.Rank(job.Size()) {
		switch r := job.Farm.Latest(task); {
		case r.Final && r.Effort.Ending == Succeeded:
			letters += "D"
		case r.Final:
			letters += "F"
		case job.Farm.Awaited[task]:
			letters += "A"
		default:
			letters += "."
		}
	}
	return letters
}

func TestRecordsSurviveTheirEncoding(t *testing.T) {
	r := Record{
		Task: 9_999_999, Node: MaxNodes - 1, Final: true, Inherited: true, Attempts: 65535, Failures: MaxRetries + 1, Deaths: 255,
		Effort: Effort{
			Ending: Reopened, Code: 255, Signal: 64, PID: 1 << 22, Started: 1 << 62, Millis: 1 << 31, PeakKiB: 1<<31 + 1,
			Output: Extent{Segment: 1<<63 + 5, Offset: 1 << 25, Stdout: 1 << 47, Stderr: 1<<40 + 1},
		},
	}
	var log recordLog
	for i := range uint32(recordsInChunk + 2) {
		r.previous = i
		if log.add(&r); log.len() != int(i)+1 || log.at(int(i)) != r {
			t.Fatalf("record %d of %d is %+v", i, log.len(), log.at(int(i)))
		}
	}
}

func TestOnlyATasksOwnFailureSpendsARetry(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	submit := farming("", "x")
	submit.Spec.Farm.Retries = 1
	id := s.ok(submit).Job
	s.deal(id, 0, 1)
	s.lose(0)
	s.deal(id, 1, 1)
	s.ok(&Mark{ID: s.Node(1).ID(), State: Left})
	for _, want := range []string{".", "F"} {
		s.deal(id, 2, 1)
		s.end(id, 2, failure, 0)
		s.want(want, s.tasks(id))
	}
	s.want(`failed 1 "1 of 1 tasks failed" 4`, s.outcome(id), s.farm(id).Latest(0).Attempts)
}

func TestTaskFailsAfterThreeLostNodes(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	id := s.ok(farming("", "x")).Job
	for node, want := range []string{". [0 1 0]", ". [0 0 1]", "F [0 0 0]"} {
		s.deal(id, proc.Vpid(node), 1)
		s.lose(proc.Vpid(node))
		s.want(want, s.tasks(id), must(s.Job(id)).Queued())
	}
}

func TestLateResultsAreRefused(t *testing.T) {
	s := newScript(t, "a")
	id := s.ok(farming("", "x")).Job
	s.deal(id, 0, 1)
	late := News{Tasks: &TaskNews{Hand: s.farm(id).Hand(0).ID, Ended: []TaskResult{{Ticket: 1}}}}
	s.lose(0)
	s.refused(fault.Evicted, &Report{From: s.Node(0).ID(), News: []News{late}})
	s.ok(joining("a", "a", 1))
	s.deal(id, 0, 1)
	s.tell(0, id, late)
	s.want(".", s.tasks(id))
}

func TestQuickFailuresWaitForAJudgement(t *testing.T) {
	for judgement, want := range map[Judgement]string{BlameTasks: "FF. false", BlameNode: "... true"} {
		s := newScript(t, "a")
		id := s.ok(farming("", "x y z")).Job
		s.deal(id, 0, 2)
		s.end(id, 0, Effort{Ending: Errored}, 0, 1)
		s.want("... [1 0 0]", s.tasks(id), must(s.Job(id)).Queued())
		s.ok(&Judge{id, 0, judgement})
		s.want(want, s.tasks(id), s.farm(id).IsAside(0))
	}
}

func TestRetryReopensFailuresAndLostOutput(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	id := s.ok(farming("", "x y z")).Job
	s.deal(id, 0, 3)
	s.end(id, 0, s.printing(id, 0, 1), 0)
	s.end(id, 0, success, 1)
	s.end(id, 0, failure, 2)
	s.lose(0)
	s.ok(&Retry{id})
	s.want("DD.", s.tasks(id))
	s.lose(1)
	s.ok(&Retry{id})
	s.want(`.D. pending 0 ""`, s.tasks(id), s.outcome(id))
}

func TestPruneTakesOnlyWhatHasEndedAndIsNotNeeded(t *testing.T) {
	s := newScript(t, "a", "b")
	first := s.ok(farming("n", "x")).Job
	s.deal(first, 0, 1)
	s.refused(fault.Invalid, &Prune{Jobs: []proc.JobID{first}})
	printed := s.printing(first, 0, 1)
	s.end(first, 0, printed, 0)
	s.now += time.Hour
	s.ok(farming("n", "x"))
	for _, step := range []struct {
		age  time.Duration
		want string
	}{{2 * time.Hour, "0 false"}, {time.Hour, "1 false"}, {0, "1 true"}} {
		pruned := s.ok(&Prune{Age: int64(step.age)}).Count
		_, obsolete := s.Obsolete()
		s.want(step.want, pruned, obsolete(printed.Output.Segment))
	}
}
