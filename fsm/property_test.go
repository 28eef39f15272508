package fsm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/proc"
)

// The head's tests give the state what a sound head would. These give it every
// operation, in any order, as deposed heads and returning nodes may.
func TestAnyLogKeepsTheInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &randomLog{script: &script{State: New(), t: t, now: time.Hour}, keys: map[string]string{}}
		r.apply(t, joining("n0", "n0", 1))
		r.apply(t, joining("n1", "n1", 1))
		step := func(draw func(*rapid.T) Op) func(*rapid.T) { return func(t *rapid.T) { r.apply(t, draw(t)) } }
		t.Repeat(map[string]func(*rapid.T){
			"cluster": step(r.clusterOp), "key": step(r.keyOp), "submit": step(r.submission), "job": step(r.jobOp), "rank": step(r.rankOp),
			"start": step(r.startOp), "start more": step(r.startOp), "news": step(r.report), "more news": step(r.report), "yet more news": step(r.report),
			"repeat": r.repeat,
		})
		if len(r.log) < 30 || len(r.log)%8 == 0 { // it takes the square of the length
			r.checkReplay()
		}
	})
}

type randomLog struct {
	*script
	keys    map[string]string // what the cluster's keys under k should be
	sent    []Command
	answers []Result
}

func oneOf[T any](t *rapid.T, label string, items ...T) T {
	if len(items) == 0 {
		t.Skip("no " + label)
	}
	return items[rapid.IntRange(0, len(items)-1).Draw(t, label)]
}

func (r *randomLog) someNode(t *rapid.T) *Node { return oneOf(t, "node", slices.Collect(r.Nodes())...) }

func (r *randomLog) someTerm(t *rapid.T) uint64 {
	return r.Term - oneOf[uint64](t, "age", 0, 0, 0, 0, 1)
}

func (r *randomLog) clusterOp(t *rapid.T) Op {
	node, name := r.someNode(t), oneOf(t, "name", "n0", "n1", "n2")
	join := joining(name, proc.MemberID(name), r.Index)
	if known := r.named(name); known != nil && rapid.Bool().Draw(t, "only the daemon is new") {
		join.Info.Keeper = known.Keeper
	}
	join.Launch = r.Launch + oneOf[uint64](t, "launch", 0, 0, 1)
	return oneOf[Op](t, "op", join, join, &Mark{node.ID(), oneOf(t, "state", Lost, Left, Suspect, Up), r.someTerm(t)},
		&Drain{node.Vpid, oneOf(t, "drainage", Evicting, Undrained, Draining)}, &Lead{node.Member, r.Term + 1},
		oneOf[Op](t, "rare", &Retire{Launch: r.Launch}, &Shutdown{}, &Reincarnate{}))
}

func (r *randomLog) keyOp(t *rapid.T) Op {
	target := Target{Key: oneOf(t, "key", "k1", "k2"), IfRevision: oneOf(t, "condition", nil, new(uint64), new(r.Revision()))}
	return oneOf[Op](t, "op", &Put{target, proc.ValueOf(fmt.Sprint(r.Index))}, &Delete{target})
}

func (r *randomLog) submission(t *rapid.T) Op {
	if rapid.Bool().Draw(t, "farm") {
		op := farming(oneOf(t, "name", "", "a"), oneOf(t, "tasks", "x", "x y z", "z x x"))
		op.Spec.Farm.Retries = oneOf(t, "retries", 0, 1)
		return op
	}
	return &Submit{Spec{Apps: []App{{Argv: []string{"a.out"}, Ranks: oneOf(t, "ranks", 1, 2, 3)}},
		Restarts: oneOf(t, "restarts", 0, 1), OnRankFailure: oneOf(t, "tolerance", Abort, Continue, Respawn)}}
}

func (r *randomLog) jobOp(t *rapid.T) Op {
	id := oneOf(t, "job", slices.Collect(r.Jobs(0))...).ID
	return oneOf[Op](t, "op", &Retry{id}, &Prune{Jobs: []proc.JobID{id}}, &Stop{Job: id, Outcome: Outcome{Cause: oneOf(t, "cause", Cancellation, Verdict)}},
		&Signal{To: proc.Name{Job: id, Rank: proc.RankWildcard}, Number: 10}, &Judge{id, r.someNode(t).Vpid, oneOf(t, "judgement", BlameTasks, BlameNode, Reinstate)})
}

func (r *randomLog) rankOp(t *rapid.T) Op {
	job := oneOf(t, "job", slices.Collect(r.RunningJobs())...)
	run := RunID{job.ID, job.Attempt()}
	return oneOf[Op](t, "op", &Spawn{Spawner: Spawner{By: RankID{Run: run}}, Apps: []App{{Argv: []string{"b.out"}, Ranks: 1}}}, &Publish{run, "port", proc.ValueOf("p")}, &Unpublish{run, "port"})
}

func (r *randomLog) startOp(t *rapid.T) Op {
	job := oneOf(t, "job", slices.Concat(slices.Collect(r.PendingJobs()), slices.Collect(r.RunningJobs()))...)
	if job.Farm != nil {
		n := oneOf(t, "take", 2, 1)
		return &Deal{job.ID, r.someTerm(t), []Grant{{r.someNode(t).Vpid, n, [Lanes]int{n, n, n}}}}
	}
	nodes := make([]proc.Vpid, job.Size())
	for i := range nodes {
		nodes[i] = r.someNode(t).Vpid
	}
	return &Start{Job: job.ID, Attempt: job.Attempt(), Map: proc.NewMap(nodes), Term: r.someTerm(t)}
}

// report draws news that a keeper could have sent, now or in an earlier life.
func (r *randomLog) report(t *rapid.T) Op {
	past := r.forks[max(len(r.forks)-1-rapid.IntRange(0, 4).Draw(t, "delay"), 0)]
	if rapid.IntRange(0, 3).Draw(t, "late") < 3 {
		past = r.State
	}
	job := oneOf(t, "job", slices.DeleteFunc(slices.Collect(past.Jobs(0)), func(job *Job) bool { return job.State != Running })...)
	var node *Node
	var news []News
	if job.Farm != nil {
		hand := oneOf(t, "hand", job.Farm.Hands...)
		held := oneOf(t, "held", hand.Held...)
		held.Started = 1
		node, news = past.Node(hand.Node), []News{{Tasks: oneOf(t, "news",
			&TaskNews{Ended: []TaskResult{{Ticket: held.Ticket, Effort: oneOf(t, "effort", success, failure, Effort{Ending: Errored}, Effort{Ending: Interrupted})}}},
			&TaskNews{Running: []Held{held}}, &TaskNews{Released: []uint64{held.Ticket}})}}
		news[0].Tasks.Hand = hand.ID
	} else {
		part := oneOf(t, "part", job.Run.Parts...)
		node, news = past.Node(part.Node), rankNews(t, job, part)
	}
	if now := r.Node(node.Vpid); now.Keeper == node.Keeper && now.Reported > node.Reported { // so it is a repeat
		news = news[:min(len(news), int(now.Reported-node.Reported))]
	}
	for i := range news {
		news[i].Run = RunID{job.ID, job.Attempt()}
	}
	return &Report{From: node.ID(), First: node.Reported, News: news}
}

func rankNews(t *rapid.T, job *Job, part Part) (news []News) {
	switch what := oneOf(t, "news", "finish", "exit", "start", "fence", "fail"); what {
	case "start":
		return []News{{Started: &Started{PIDs: slices.Repeat([]int32{7}, part.Ranks)}}}
	case "fence":
		if part.Fenced > job.Run.Fence.Completed {
			t.Skip("it is in the fence")
		}
		return []News{{Fenced: &Fenced{Cards: []Card{{Key: "card", Value: proc.ValueOf("c")}}}}}
	case "fail":
		return []News{{Failure: &Failure{Status: 1}}}
	default:
		for local, rank := range job.Run.Map.Ranks(part.Node) {
			if (part.Exits == nil || part.Exits[local] == 0) && (what == "finish" || len(news) == 0) {
				news = append(news, exit(rank, oneOf[uint8](t, "code", 0, 0, 3)))
			}
		}
		if what == "finish" {
			news = append(news, finished())
		}
		return news
	}
}

func (r *randomLog) apply(t *rapid.T, op Op) {
	r.now += time.Second
	before, names, results := r.Fork(), r.nodeNames(), r.results()
	command, _ := Encode(op, 0)
	command.Request = Request{Client: 1, Serial: uint64(len(r.sent))}
	result := r.commit(command)
	r.sent, r.answers = append(r.sent, command), append(r.answers, result)
	text, _ := json.Marshal(op)
	t.Logf("%T %s: %v", op, text, result.Err())
	switch op := op.(type) {
	case *Put:
		if result.Refusal == nil {
			r.keys[op.Key] = string(op.Value.Data)
		}
	case *Delete:
		if result.Refusal == nil {
			delete(r.keys, op.Key)
		}
	case *Retry:
		maps.DeleteFunc(results, func(name proc.Name, _ Record) bool { return name.Job == op.Job })
	case *Prune:
		maps.DeleteFunc(results, func(name proc.Name, _ Record) bool { return name.Job == op.Jobs[0] })
	}
	if result.Refusal != nil {
		r.expectUnchanged(t, before, fmt.Sprintf("a refused %T", op))
	}
	if !strings.HasPrefix(r.nodeNames(), names) {
		t.Fatalf("the nodes %s became %s", names, r.nodeNames())
	}
	now := r.results()
	for name, record := range results {
		if now[name] != record {
			t.Fatalf("the result of task %v went from %+v to %+v", name, record, now[name])
		}
	}
	r.checkKeys(t)
	for job := range r.Jobs(0) {
		if err := r.checkJob(job); err != nil {
			t.Fatalf("job %d %v", job.ID, err)
		}
	}
}

// repeat sends an earlier request again.
func (r *randomLog) repeat(t *rapid.T) {
	i, before := rapid.IntRange(0, len(r.sent)-1).Draw(t, "request"), r.Fork()
	if got, want := r.commit(r.sent[i]), r.answers[i]; got != want && fmt.Sprint(got.Err()) != fmt.Sprint(want.Err()) || got.Job != want.Job || got.Revision != want.Revision {
		t.Fatalf("request %d gave %+v, and then %+v", i, want, got)
	}
	r.expectUnchanged(t, before, "a repeated request")
}

func (r *randomLog) expectUnchanged(t *rapid.T, before *State, by string) {
	before.Index, before.Time, before.sessions = r.Index, r.Time, r.sessions
	if !bytes.Equal(saved(before), saved(r.State)) {
		t.Fatalf("%s changed the state", by)
	}
}

func (r *randomLog) nodeNames() (names string) {
	for node := range r.Nodes() {
		names += fmt.Sprint(node.Vpid, node.Name, " ")
	}
	return names
}

func (r *randomLog) results() map[proc.Name]Record {
	results := map[proc.Name]Record{}
	for job := range r.Jobs(0) {
		for task := proc.Rank(0); job.Farm != nil && int(task) < job.Size(); task++ {
			if record := job.Farm.Latest(task); record.Final {
				results[proc.Name{Job: job.ID, Rank: task}] = record
			}
		}
	}
	return results
}

func (r *randomLog) checkKeys(t *rapid.T) {
	keys := map[string]string{}
	for item := range r.List(Scope{}, "k", "") {
		keys[item.Key] = string(item.Value.Data)
	}
	if !maps.Equal(keys, r.keys) {
		t.Fatalf("the keys are %v, not %v", keys, r.keys)
	}
}

func (r *randomLog) checkJob(job *Job) error {
	var counts Counts
	for rank := range proc.Rank(job.Size()) {
		counts[r.Processes(job)(rank).State]++
	}
	var busy []proc.Vpid
	for _, part := range job.Run.Parts {
		if part.State == PartRunning {
			busy = append(busy, part.Node)
		}
	}
	unfinished := len(busy)
	for _, id := range job.Spawned {
		if child, err := r.Job(id); err == nil && !child.State.Ended() {
			unfinished++
		}
	}
	for i := 0; job.Farm != nil && i < len(job.Farm.Hands); i++ {
		busy = append(busy, job.Farm.Hands[i].Node)
	}
	switch summary := job.Counts(); {
	case r.jobs.pending.Contains(job.ID) != (job.State == Pending) || r.jobs.running.Contains(job.ID) != (job.State == Running):
		return fmt.Errorf("is %v, but is not filed so", job.State)
	case slices.ContainsFunc(busy, func(vpid proc.Vpid) bool { return !r.Node(vpid).State.Present() }):
		return fmt.Errorf("has work on a node that is gone, among %v", busy)
	case job.State != Running && len(busy)+unfinished > 0, job.Farm == nil && job.State == Running && unfinished == 0, unfinished != job.Run.Unfinished:
		return fmt.Errorf("is %v on the nodes %v, and waits for %d parts and jobs of %d", job.State, busy, job.Run.Unfinished, unfinished)
	case slices.ContainsFunc(job.Run.StandIns, func(in StandIn) bool { return in.State == Running }): // it counts only once its job has ended
	case summary[Done] != counts[Done] || summary[Failed] != counts[Failed] || slices.Min(summary[:]) < 0:
		return fmt.Errorf("has the counts %v, but its processes %v", summary, counts)
	case job.State == Done && counts[Done] != job.Size():
		return fmt.Errorf("is done, with the counts %v", counts)
	}
	return nil
}
