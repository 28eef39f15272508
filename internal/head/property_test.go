package head

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

func TestFarmsUnderRandomEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &randomWorld{world: newWorld(t, rapid.SliceOfN(rapid.IntRange(2, 4), 1, 4).Draw(t, "cpus")...)}
		t.Repeat(map[string]func(*rapid.T){
			"submit": w.submitFarm, "run": w.submitRun, "node": w.changeNode, "user": w.intervene, "fork": w.fork,
			"news": w.news, "more news": w.news, "all news": w.allNews, "": w.check,
		})
		w.runOut(t)
		w.checkReplay(t)
	})
}

type randomWorld struct {
	*world
	forks []*fsm.State
	saves [][]byte
}

func pick[T any](t *rapid.T, label string, items ...T) T {
	if len(items) == 0 {
		t.Skip("no " + label)
	}
	return items[rapid.IntRange(0, len(items)-1).Draw(t, label)]
}

func ids(jobs func(func(*fsm.Job) bool)) (ids []proc.JobID) {
	for job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

func (w *randomWorld) submitFarm(t *rapid.T) {
	spec := farmOf(1)
	farm := spec.Farm
	farm.Tasks = must(tasklist.FromValues(rapid.SliceOfN(rapid.StringMatching("[a-f]"), 1, 40).Draw(t, "tasks")))
	if rapid.Bool().Draw(t, "the usual tasks") {
		farm.Tasks = must(tasklist.FromValues([]string{"a", "b", "a", "c", "d"}))
	}
	spec.Name, spec.After = pick(t, "name", "a", "a", "b", ""), pick(t, "after", append([]proc.JobID{0, 0, 0, 0}, ids(w.RunningJobs())...)...)
	if spec.After >= fsm.FirstTaskRun {
		spec.After = 0
	}
	farm.Retries, farm.MaxFails, farm.MaxRunning = pick(t, "retries", 0, 1), pick(t, "max fails", 0, 0, 2), pick(t, "max running", 0, 0, 1, 3)
	farm.Priority, farm.Ranks = pick(t, "priority", 0, 0, 1, -1), pick(t, "ranks", 0, 0, 0, 2)
	if farm.Ranks == 0 {
		farm.Needs = fsm.Resources{CPUs: pick(t, "cpus", 1, 1, 2), Memory: pick[int64](t, "memory", 0, 2), GPUs: pick(t, "gpus", 0, 0, 1)}
	}
	w.submit(spec)
}

func (w *randomWorld) submitRun(t *rapid.T) { w.submit(runOf(pick(t, "ranks", 1, 2, 5))) }

func (w *randomWorld) changeNode(t *rapid.T) {
	node := pick(t, "node", slices.Collect(w.Nodes())...)
	switch change := pick(t, "change", "lose", "join", "leave", "suspect", "drain"); {
	case change == "join" || !node.State.Present():
		w.join(node.NodeInfo)
	case change == "drain":
		w.apply(&fsm.Drain{Node: node.Vpid, Drainage: pick(t, "drainage", fsm.Undrained, fsm.Draining, fsm.Evicting)})
	default:
		w.mark(node, map[string]fsm.NodeState{"lose": fsm.Lost, "leave": fsm.Left, "suspect": fsm.Suspect}[change])
	}
}

func (w *randomWorld) intervene(t *rapid.T) {
	id := pick(t, "job", ids(w.Jobs(0))...)
	w.apply(pick[fsm.Op](t, "request",
		&fsm.Retry{Job: id}, &fsm.Stop{Job: id, Outcome: fsm.Outcome{Cause: fsm.Cancellation}}, &fsm.Prune{Jobs: []proc.JobID{id}}, &fsm.Prune{}))
}

func (w *randomWorld) fork(*rapid.T) {
	w.forks, w.saves = append(w.forks, w.Fork()), append(w.saves, saved(w.State))
}

func (w *randomWorld) news(t *rapid.T) { w.newsOf(t, w.job(pick(t, "job", ids(w.RunningJobs())...))) }

func (w *randomWorld) allNews(t *rapid.T) {
	for _, id := range ids(w.RunningJobs()) {
		if job, err := w.Job(id); err == nil && (job.Farm == nil || len(job.Farm.Hands) > 0) {
			w.newsOf(t, job)
		}
	}
}

func (w *randomWorld) newsOf(t *rapid.T, job *fsm.Job) {
	w.now = w.now.Add(pick(t, "wait", 0, time.Millisecond, time.Second))
	if job.Farm == nil {
		w.finish(job.ID)
		return
	}
	hand := pick(t, "hand", job.Farm.Hands...)
	news := &fsm.TaskNews{Hand: hand.ID}
	for _, held := range slices.Clone(hand.Held) {
		switch fate := pick(t, "fate", "succeed", "fail", "start", "release", "interrupt", "time out", "nothing"); {
		case fate == "start" && held.Started == 0:
			held.Started = w.now.UnixNano()
			if news.Running = append(news.Running, held); job.Spec.Farm.Ranks > 0 {
				run := runOf(job.Spec.Farm.Ranks)
				run.Parent = &fsm.Parent{Job: job.ID, Task: held.Task, Ticket: held.Ticket}
				w.submit(run)
			}
		case fate == "release" && held.Started == 0:
			news.Released = append(news.Released, held.Ticket)
		case fate == "succeed":
			output := fsm.Extent{Segment: hand.ID.FirstSegment(), Stdout: 1}
			news.Ended = append(news.Ended, fsm.TaskResult{Ticket: held.Ticket, Effort: fsm.Effort{Output: output}})
			news.Stored = []fsm.Segment{{ID: output.Segment, Size: 1, Holders: []proc.MemberID{w.Node(hand.Node).Member}}}
		default:
			if ending, ok := map[string]fsm.Ending{"fail": fsm.Errored, "interrupt": fsm.Interrupted, "time out": fsm.TimedOut}[fate]; ok {
				news.Ended = append(news.Ended, fsm.TaskResult{Ticket: held.Ticket, Effort: fsm.Effort{Ending: ending}})
			}
		}
	}
	w.tell(hand.Node, job, fsm.News{Tasks: news})
}

func (w *randomWorld) check(t *rapid.T) {
	w.plan()
	loads := make([]load, 4)
	for job := range w.RunningJobs() {
		for _, part := range job.Run.Parts {
			if part.State == fsm.PartRunning {
				loads[part.Node].ranks += part.Ranks
			}
		}
		if job.Farm == nil {
			continue
		}
		width := 0
		for _, hand := range job.Farm.Hands {
			loads[hand.Node].add(job.Spec.Farm.NodeNeeds(), min(hand.Width, len(hand.Held)))
			width += min(hand.Width, len(hand.Held))
		}
		if most := job.Spec.Farm.MaxRunning; most > 0 && width > most {
			t.Fatalf("job %d may be running %d tasks, not %d", job.ID, width, most)
		}
	}
	for node := range w.Nodes() {
		if l := loads[node.Vpid]; l.ranks+l.tasks.CPUs > node.CPUs || l.tasks.Memory > node.Memory || l.tasks.GPUs > len(node.GPUs) {
			t.Fatalf("%s is over capacity with %+v", node.Name, l)
		}
	}
	for job := range w.Jobs(0) {
		if job.Farm != nil {
			w.checkTasks(t, job)
		}
	}
}

// checkTasks finds each task in one place at most. runOut shows that the rest are queued.
func (w *randomWorld) checkTasks(t *rapid.T, job *fsm.Job) {
	places, counts := make([]int, job.Size()), fsm.Counts{}
	for _, hand := range job.Farm.Hands {
		for _, held := range hand.Held {
			places[held.Task]++
		}
		for _, record := range hand.Doubtful {
			places[record.Task]++
		}
	}
	awaited := 0
	for other := range w.RunningJobs() {
		if other.Farm != nil {
			for _, heir := range other.Farm.Heirs {
				if heir.Job == job.ID {
					places[heir.Rank]++
					awaited++
				}
			}
		}
	}
	var queued [fsm.Lanes]int
	process := w.Processes(job)
	for task := range proc.Rank(job.Size()) {
		r := job.Farm.Latest(task)
		if _, stored := w.Segment(r.Effort.Output.Segment); r.Effort.Output.Size() > 0 && !stored {
			t.Fatalf("the output of task %d.%d has been dropped", job.ID, task)
		}
		if counts[process(task).State]++; r.Final {
			places[task]++
		} else if places[task] == 0 {
			queued[job.Farm.LaneOf(task)]++
		}
	}
	if slices.Max(places) > 1 || counts != job.Counts() || queued != job.Queued() || awaited != len(job.Farm.Awaited) {
		t.Fatalf("job %d: places %v; counts %v, not %v; queued %v, not %v; %d awaited, not %v",
			job.ID, places, counts, job.Counts(), queued, job.Queued(), awaited, job.Farm.Awaited)
	}
}

// runOut mends the nodes and has everything succeed, which must end every job.
func (w *randomWorld) runOut(t *rapid.T) {
	for node := range w.Nodes() {
		info := node.NodeInfo
		info.Keeper--
		w.join(info)
		w.apply(&fsm.Drain{Node: node.Vpid})
	}
	for round := 0; !w.Idle(); round++ {
		if round == 2000 {
			t.Fatalf("jobs %v and %v never end", ids(w.PendingJobs()), ids(w.RunningJobs()))
		}
		w.now = w.now.Add(time.Second)
		w.check(t)
		for _, id := range ids(w.RunningJobs()) {
			if _, err := w.Job(id); err == nil {
				w.finish(id)
			}
		}
	}
}

func (w *randomWorld) checkReplay(t *rapid.T) {
	final := saved(w.State)
	for i, snapshot := range w.saves {
		if !bytes.Equal(saved(w.forks[i]), snapshot) {
			t.Fatalf("the fork at entry %d was changed by later entries", w.forks[i].Index)
		}
		state := must(fsm.Load(bytes.NewReader(snapshot)))
		for _, entry := range w.log[state.Index:] {
			must(state.Apply(state.Index+1, entry))
		}
		if !bytes.Equal(saved(state), final) {
			t.Fatalf("a snapshot at entry %d, then the rest of the log, gives another state", w.forks[i].Index)
		}
	}
}
