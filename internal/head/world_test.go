package head

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a state under the real planner, with the test for its keepers.
type world struct {
	*fsm.State
	t     interface{ Fatalf(string, ...any) }
	now   time.Time
	paces paces
	log   [][]byte
}

// newWorld has a node for each number of CPUs, with as many slots and bytes, and two GPUs.
func newWorld(t interface{ Fatalf(string, ...any) }, cpus ...int) *world {
	w := &world{State: fsm.New(), t: t, now: time.Unix(1e9, 0)}
	for i, n := range cpus {
		name := fmt.Sprint("n", i)
		w.join(fsm.NodeInfo{Name: name, Member: proc.MemberID(name), Slots: n, CPUs: n, Memory: int64(n), GPUs: []string{"0", "1"}})
	}
	return w
}

func (w *world) apply(op fsm.Op) fsm.Result {
	command, _ := fsm.Encode(op, 0)
	w.log = append(w.log, wire.Marshal(&fsm.Entry{Format: fsm.Format, Time: w.now.UnixNano(), Commands: []fsm.Command{command}}))
	return must(w.Apply(uint64(len(w.log)), w.log[len(w.log)-1]))[0]
}

func (w *world) join(info fsm.NodeInfo) {
	info.Keeper++
	w.apply(&fsm.Join{Info: info})
	w.chooseVoters()
}

func (w *world) mark(node *fsm.Node, state fsm.NodeState) {
	w.apply(&fsm.Mark{ID: node.ID(), State: state})
	w.chooseVoters()
}

func (w *world) chooseVoters() {
	var present []proc.MemberID
	for node := range w.Nodes() {
		if node.State.Present() {
			present = append(present, node.Member)
		}
	}
	quota, _ := membership.Quota(len(present))
	w.apply(&fsm.SetVoters{Voters: present[:min(quota, len(present))]})
}

func farmOf(tasks int) fsm.Spec {
	list := must(tasklist.ParseArray(fmt.Sprint("1-", tasks)))
	return fsm.Spec{Apps: []fsm.App{{Argv: []string{"a.out", "{}"}}}, Farm: &fsm.FarmSpec{Tasks: list, Needs: fsm.Resources{CPUs: 1}, MaxDeaths: 3}}
}

func runOf(ranks int) fsm.Spec {
	return fsm.Spec{Apps: []fsm.App{{Argv: []string{"a.out"}, Ranks: ranks}}}
}

func (w *world) submit(spec fsm.Spec) proc.JobID {
	result := w.apply(&fsm.Submit{Spec: spec})
	return must(result.Job, result.Err())
}

func (w *world) job(id proc.JobID) *fsm.Job { return must(w.Job(id)) }

// plan commits the planner's decisions until it has no more.
func (w *world) plan() {
	for round := 0; ; round++ {
		ops, _ := plan(w.State, w.now, nil, &w.paces)
		if len(ops) == 0 {
			return
		} else if round == 30 {
			w.t.Fatalf("the planner does not go quiet: %T%+[1]v", ops[0])
		}
		for _, op := range ops {
			w.apply(op)
		}
	}
}

func (w *world) tell(node proc.Vpid, job *fsm.Job, news fsm.News) {
	news.Run = fsm.RunID{Job: job.ID, Attempt: job.Attempt()}
	w.apply(&fsm.Report{From: w.Node(node).ID(), First: w.Node(node).Reported, News: []fsm.News{news}})
}

// end reports how a hand's first n tasks ended.
func (w *world) end(id proc.JobID, node proc.Vpid, n int, effort fsm.Effort) {
	hand := w.job(id).Farm.Hand(node)
	news := &fsm.TaskNews{Hand: hand.ID}
	for _, held := range hand.Held[:min(n, len(hand.Held))] {
		news.Ended = append(news.Ended, fsm.TaskResult{Ticket: held.Ticket, Effort: effort})
	}
	w.tell(node, w.job(id), fsm.News{Tasks: news})
}

// finish has all that a job is running succeed.
func (w *world) finish(id proc.JobID) {
	job := w.job(id)
	for _, part := range slices.Clone(job.Run.Parts) {
		w.tell(part.Node, job, fsm.News{Finished: &fsm.Finished{}})
	}
	for node := range w.Nodes() {
		if job.Farm != nil && w.job(id).Farm.Hand(node.Vpid) != nil {
			w.end(id, node.Vpid, math.MaxInt, fsm.Effort{})
		}
	}
}

// expectHands plans, then compares each node's limit and number of tasks with a literal.
func (w *world) expectHands(id proc.JobID, want string) {
	w.plan()
	var got []string
	for node := range w.Nodes() {
		hand := new(fsm.Hand)
		if found := w.job(id).Farm.Hand(node.Vpid); found != nil {
			hand = found
		}
		got = append(got, fmt.Sprintf("%d/%d", hand.Limit, len(hand.Held)))
	}
	if fmt.Sprint(got) != want {
		w.t.Fatalf("job %d has the hands %v, want %s", id, got, want)
	}
}

func saved(s *fsm.State) []byte {
	var snapshot bytes.Buffer
	must(0, s.Save(&snapshot))
	return snapshot.Bytes()
}
