package fsm

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// HandID numbers hands across the cluster, from 1. A node that is lost and
// returns gets a new hand, so nothing that it held before can count.
type HandID uint32

// Hand is the tasks of one farm that one node has been given.
type Hand struct {
	ID   HandID    `codec:"id"`
	Node proc.Vpid `codec:"node"`
	// Limit is how many may run at once. Width is how many may in fact be
	// running, which is more for a while after Limit is lowered.
	Limit   int    `codec:"limit"`
	Width   int    `codec:"width"`
	Held    []Held `codec:"held"` // in order of ticket
	Running int    `codec:"running"`

	// Signals are for the tasks that are running when the keeper hears of each.
	Signals []Signal `codec:"signals"`

	Succeeded int `codec:"succeeded"`
	Failed    int `codec:"failed"`
	// Doubtful holds an unbroken series of quick failures, which came in Rounds
	// reports. They count once it is clear whether the node was at fault.
	Doubtful []Record `codec:"doubtful"`
	Rounds   int      `codec:"rounds"`
	// Trusted is set from a wrongful setting aside until the node's next success.
	Trusted bool `codec:"trusted"`
}

// Held is an attempt that has been handed out. Its ticket is unique in the farm.
type Held struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Ticket  uint64
	Task    proc.Rank
	PID     int32
	Started int64 // 0 until it is known to be running
}

func (h *Hand) find(ticket uint64) *Held {
	if i, ok := slices.BinarySearchFunc(h.Held, ticket, func(held Held, t uint64) int { return cmp.Compare(held.Ticket, t) }); ok {
		return &h.Held[i]
	}
	return nil
}

// gone marks a Held for tidy to remove, so that a batch costs one pass.
const gone = proc.RankInvalid

// take marks an attempt as no longer held, and returns it.
func (h *Hand) take(ticket uint64) (Held, bool) {
	held := h.find(ticket)
	if held == nil || held.Task == gone {
		return Held{}, false
	}
	taken := *held
	if held.Task = gone; taken.Started != 0 {
		h.Running--
	}
	return taken, true
}

func (h *Hand) tidy() {
	h.Held = slices.DeleteFunc(h.Held, func(held Held) bool { return held.Task == gone })
	h.Width = max(h.Limit, min(h.Width, len(h.Held)))
}

// Deal sets how many of a farm's tasks nodes may run, and hands them more.
type Deal struct {
	Job    proc.JobID `codec:"job"`
	Term   uint64     `codec:"term"`
	Grants []Grant    `codec:"grants"`
}

// Grant is one node's part of a Deal: so many from the front of each lane.
type Grant struct {
	Node  proc.Vpid  `codec:"n"`
	Limit int        `codec:"l"`
	Take  [Lanes]int `codec:"t"`
}

func (op *Deal) apply(s *State) Result {
	job, err := s.Job(op.Job)
	if err != nil {
		return refuseWith(err)
	}
	if job.Farm == nil || job.State.Ended() || job.Outcome.Cause != NoCause || s.Stopping || op.Term != s.Term {
		return refuse(fault.Conflict, "job %d has no tasks to hand out", op.Job)
	}
	job = s.edit(op.Job)
	if job.State == Pending {
		job.State, job.Started = Running, cmp.Or(job.Started, s.Time)
		s.jobs.file(job)
	}
	for _, grant := range op.Grants {
		if node := s.Node(grant.Node); node != nil && node.State.Present() {
			s.grant(job, grant)
		}
	}
	return Result{}
}

func (s *State) grant(job *Job, grant Grant) {
	f := job.Farm
	i, ok := f.findHand(grant.Node)
	if !ok {
		s.LastHand++
		f.Hands = slices.Insert(f.Hands, i, Hand{ID: s.LastHand, Node: grant.Node})
	}
	hand := &f.Hands[i]
	hand.Limit = max(grant.Limit, 0)
	hand.tidy()
	for lane, n := range grant.Take {
		for range n {
			task, ok := f.dequeue(Lane(lane), job.Size())
			if !ok {
				break
			}
			f.Tickets++
			hand.Held = append(hand.Held, Held{Ticket: f.Tickets, Task: task})
		}
	}
}

// TaskNews is what has happened in a hand since its last news.
type TaskNews struct {
	Hand HandID `codec:"hand"`
	// Running lists attempts that have started and not yet ended.
	Running []Held       `codec:"running"`
	Ended   []TaskResult `codec:"ended"`
	// Released lists tickets that the keeper has not started and never will.
	Released   []uint64 `codec:"released"`
	StoreError string   `codec:"storeerror"`
	// Stored is added by the daemon, once the output in Ended is safe.
	Stored []Segment `codec:"stored"`
}

// TaskResult is the end of the attempt with a ticket.
type TaskResult struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Ticket uint64
	Effort Effort
}

func (s *State) hearTasks(node *Node, job *Job, news *TaskNews) {
	if job.Farm == nil || job.Farm.Hand(node.Vpid) == nil || job.Farm.Hand(node.Vpid).ID != news.Hand {
		return
	}
	job = s.edit(job.ID)
	f, hand := job.Farm, job.Farm.Hand(node.Vpid)
	f.StoreError = cmp.Or(news.StoreError, f.StoreError)
	for _, segment := range news.Stored {
		if known, _ := s.segments.Get(segment.ID); segment.Size >= known.Size {
			segment.Damage = known.Damage
			s.segments.Set(segment.ID, segment)
		}
		if s.Exposed(segment.ID) != nil {
			s.Reshuffled++
		}
	}
	for _, running := range news.Running {
		if held := hand.find(running.Ticket); held != nil && held.Started == 0 && running.Started != 0 {
			held.PID, held.Started = running.PID, running.Started
			hand.Running++
		}
	}
	doubtful := len(hand.Doubtful)
	for _, result := range news.Ended {
		if held, ok := hand.take(result.Ticket); ok {
			s.attemptEnded(job, hand, held, result.Effort)
		}
	}
	if len(hand.Doubtful) > doubtful {
		hand.Rounds++
	}
	for _, ticket := range news.Released {
		if held, ok := hand.take(ticket); ok {
			f.enqueue(held.Task)
			s.bequeath(job, held, nil)
		}
	}
	hand.tidy()
	s.settle(job)
}

// dropHand takes back all that a node held. Whether each task had started is
// not known, so each is taken to have.
func (s *State) dropHand(job *Job, node proc.Vpid, ending Ending) {
	hand := job.Farm.Hand(node)
	s.resolveDoubts(job, hand, false)
	if name := s.Node(node).Name; len(hand.Held) > 0 {
		s.record(RequeueEvent, name, job.ID, "the tasks of job %d that %s held go back in the queue: %d", job.ID, name, len(hand.Held))
	}
	for _, held := range hand.Held {
		s.attemptEnded(job, hand, held, Effort{Ending: ending, PID: held.PID, Started: held.Started})
	}
	job.Farm.Hands = slices.DeleteFunc(job.Farm.Hands, func(h Hand) bool { return h.Node == node })
	s.settle(job)
}

func (s *State) signalTasks(job *Job, signal Signal) {
	meant := func(task proc.Rank) bool { return signal.To.Rank == proc.RankWildcard || signal.To.Rank == task }
	for _, run := range job.Farm.Runs {
		if meant(run.Task) { // the ranks get it, not the process that follows them
			(&Signal{proc.Name{Job: run.Job, Rank: proc.RankWildcard}, signal.Number}).apply(s)
		}
	}
	for i := range job.Farm.Hands {
		if hand := &job.Farm.Hands[i]; job.Spec.Farm.Ranks == 0 && slices.ContainsFunc(hand.Held, func(held Held) bool { return meant(held.Task) }) {
			hand.Signals = append(hand.Signals, signal)
		}
	}
}
