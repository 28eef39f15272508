package head

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

func TestSmallFarmIsSpread(t *testing.T) {
	w := newWorld(t, 4, 4, 4)
	w.expectHands(w.submit(farmOf(6)), "[2/2 2/2 2/2]")
}

func TestEqualFarmsShareAndPriorityDoesNot(t *testing.T) {
	w := newWorld(t, 4, 4)
	first, second := w.submit(farmOf(100)), w.submit(farmOf(100))
	w.expectHands(first, "[2/2 2/2]")
	urgent := farmOf(100)
	urgent.Farm.Priority = 1
	third := w.submit(urgent)
	w.expectHands(third, "[0/0 0/0]")
	w.finish(second)
	w.expectHands(third, "[2/2 2/2]")
	w.finish(first)
	w.expectHands(third, "[4/4 4/4]")
}

func TestPlanningLooksOnlyAtTheFrontOfTheQueue(t *testing.T) {
	chained := func(w *world) fsm.Spec {
		spec := runOf(1)
		for job := range w.JobsBack(0) {
			spec.After = job.ID
			break
		}
		return spec
	}
	for name, next := range map[string]func(*world) fsm.Spec{
		"runs": func(*world) fsm.Spec { return runOf(1) }, "farms": func(*world) fsm.Spec { return farmOf(1) }, "a chain": chained,
	} {
		w := newWorld(t, 2, 2, 2)
		w.apply(&fsm.Drain{Node: 2, Drainage: fsm.Draining})
		allocations := func(more int) float64 {
			for range more {
				w.submit(next(w))
			}
			w.plan()
			return testing.AllocsPerRun(5, w.plan)
		}
		if short, long := allocations(20), allocations(2000); long > 2*short { // pools drop some at random under the race detector
			t.Errorf("%s: a plan makes %v allocations for a short queue, and %v for a long one", name, short, long)
		}
	}
}

func TestFarmPassesAQueueThatWaitsForGPUs(t *testing.T) {
	w := newWorld(t, 4)
	for range 100 {
		spec := farmOf(1)
		spec.Farm.Needs.GPUs = 2
		w.submit(spec)
	}
	w.expectHands(w.submit(farmOf(10)), "[3/3]")
}

func TestOnlyShortTasksAreDealtAhead(t *testing.T) {
	for length, ahead := range map[time.Duration]bool{time.Millisecond: true, time.Second: false} {
		w := newWorld(t, 2)
		id := w.submit(farmOf(1000))
		for range 20 {
			w.plan()
			w.now = w.now.Add(length)
			w.end(id, 0, 2, fsm.Effort{})
		}
		w.plan()
		if held := len(w.job(id).Farm.Hand(0).Held); held > 2 != ahead {
			t.Errorf("a node holds %d tasks of %v", held, length)
		}
	}
}

func TestWideJobGetsTheSlotsThatTasksLeave(t *testing.T) {
	w := newWorld(t, 2, 2)
	farm := w.submit(farmOf(100))
	w.plan()
	wide := w.submit(runOf(4))
	w.end(farm, 0, 2, fsm.Effort{})
	w.expectHands(farm, "[0/0 0/2]")
	w.finish(farm)
	w.expectHands(farm, "[0/0 0/0]")
	w.now = w.now.Add(time.Second)
	w.finish(wide)
	w.expectHands(farm, "[2/2 2/2]")
}

func TestRanksTakeTheSlotsOfTheirCores(t *testing.T) {
	w, hybrid := newWorld(t, 4, 4), runOf(1)
	hybrid.Policy.Cores = 3
	jobs := []proc.JobID{w.submit(hybrid), w.submit(hybrid), w.submit(runOf(2)), w.submit(runOf(1))}
	w.plan()
	for i, want := range [][]proc.Vpid{{0}, {1}, {0, 1}, nil} {
		var got []proc.Vpid
		for _, part := range w.job(jobs[i]).Run.Parts {
			got = append(got, part.Node)
		}
		if !slices.Equal(got, want) {
			t.Errorf("job %d is on nodes %v, want %v", jobs[i], got, want)
		}
	}
}

func TestTasksOfLostNodesAreKeptApart(t *testing.T) {
	w := newWorld(t, 4)
	id := w.submit(farmOf(4))
	for range 2 {
		w.expectHands(id, "[4/4]")
		w.join(w.Node(0).NodeInfo)
	}
	w.expectHands(id, "[1/1]")
}

func TestQuickFailuresAreJudged(t *testing.T) {
	for name, test := range map[string]struct {
		failing []proc.Vpid
		aside   int
	}{"one node": {[]proc.Vpid{1}, 1}, "two nodes": {[]proc.Vpid{0, 1}, 2}, "all nodes": {[]proc.Vpid{0, 1, 2}, 0}} {
		w := newWorld(t, 2, 2, 2)
		id := w.submit(farmOf(200))
		for w.plan(); !w.job(id).State.Ended(); w.plan() {
			for _, node := range test.failing {
				if w.job(id).Farm.Hand(node) != nil {
					w.end(id, node, 2, fsm.Effort{Ending: fsm.Errored})
				}
			}
			w.finish(id)
			w.now = w.now.Add(300 * time.Millisecond)
		}
		if farm := w.job(id).Farm; len(farm.SetAside) != test.aside || farm.Failed > 0 != (test.aside == 0) {
			t.Errorf("%s: %d tasks failed, and %v are set aside", name, farm.Failed, farm.SetAside)
		}
	}
}
