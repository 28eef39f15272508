package fsm

import (
	"cmp"
	"slices"
	"sort"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// Run is one attempt at a parallel job: its process map and its ranks' fates.
type Run struct {
	Since      uint64   `codec:"since"` // the index of the entry that started it
	Map        proc.Map `codec:"map"`
	Universe   int      `codec:"universe"`   // the slots that it could have had at its start
	Parts      []Part   `codec:"parts"`      // in order of vpid
	Unfinished int      `codec:"unfinished"` // parts and spawned jobs
	Fence      Fence    `codec:"fence"`
	Signals    []Signal `codec:"signals"`
	// Counts of the ranks that have exited by themselves, well and badly.
	Succeeded int `codec:"succeeded"`
	Crashed   int `codec:"crashed"`
	// Stricken is set if a node died under it, as opposed to leaving or being drained.
	Stricken bool `codec:"stricken"`
	// Unstarted is set if the first thing to go wrong was that a rank could not be started.
	Unstarted bool `codec:"unstarted,omitempty"`
	// Names lists what its ranks have published.
	Names []string `codec:"names,omitempty"`
	// Lost lists the failures that the job has outlived, in order. With Continue,
	// FirstLoss becomes its outcome once the other ranks have ended.
	Lost      []proc.Rank `codec:"lost,omitempty"`
	FirstLoss *Outcome    `codec:"firstloss,omitempty"`
	StandIns  []StandIn   `codec:"standins,omitempty"`
}

// PartState says whether a part can still have processes.
type PartState uint8

// The states of a part.
const (
	PartRunning PartState = iota
	PartFinished
	PartLost
)

// Part is the share of a run that is on one node.
type Part struct {
	Node  proc.Vpid `codec:"node"`
	State PartState `codec:"state"`
	Ranks int       `codec:"ranks"`
	// NodeRank is the first rank's number among all the node's ranks, of any job.
	NodeRank int        `codec:"noderank"`
	PIDs     []int32    `codec:"pids"`             // by local rank, once started
	Seats    proc.Seats `codec:"seats"`            // likewise
	Exits    []Exit     `codec:"exits"`            // by local rank, once any has exited
	Output   int64      `codec:"output"`           // the length of its spool, once finished
	Fenced   int        `codec:"fenced,omitempty"` // the number of the last fence that it entered
}

// Exit is a rank's exit status, and whether that counts as the rank's own.
type Exit uint16

const (
	exitKnown   Exit = 1 << 8
	exitStopped Exit = 1 << 9 // the job was being stopped already
)

// Output locates what one part of one attempt printed.
type Output struct {
	Node  proc.Vpid `codec:"node"`
	State PartState `codec:"state"`
	Bytes int64     `codec:"bytes"` // known in PartFinished
}

// Attempt is what is kept of a run that was cut short.
type Attempt struct {
	Reason  string   `codec:"reason"`
	Outputs []Output `codec:"outputs"`
}

// Attempts returns all the job's attempts, the current one last.
func (j *Job) Attempts() []Attempt {
	return append(slices.Clone(j.Earlier), Attempt{Outputs: j.Run.outputs()})
}

func (r *Run) outputs() []Output {
	outputs := make([]Output, len(r.Parts))
	for i, part := range r.Parts {
		outputs[i] = Output{part.Node, part.State, part.Output}
	}
	return outputs
}

// Part returns the run's share on a node, or nil.
func (r *Run) Part(node proc.Vpid) *Part {
	i, ok := sort.Find(len(r.Parts), func(i int) int { return cmp.Compare(node, r.Parts[i].Node) })
	if !ok {
		return nil
	}
	return &r.Parts[i]
}

func (r *Run) close(node proc.Vpid, state PartState) {
	r.Part(node).State = state
	r.Unfinished--
}

// clone copies what changes in place; the other slices only grow.
func (r Run) clone() Run {
	r.Parts, r.StandIns = slices.Clone(r.Parts), slices.Clone(r.StandIns)
	for i := range r.Parts {
		r.Parts[i].Exits = slices.Clone(r.Parts[i].Exits)
	}
	return r
}

// Start begins a pending job's attempt on the nodes that the head chose.
type Start struct {
	Job     proc.JobID `codec:"job"`
	Attempt int        `codec:"attempt"`
	Map     proc.Map   `codec:"map"`
	// Term is the head's, so that a plan is not applied after its successor's.
	Term uint64 `codec:"term"`
}

func (op *Start) apply(s *State) Result {
	job, err := s.Job(op.Job)
	if err != nil {
		return refuseWith(err)
	}
	if job.State != Pending || job.Farm != nil || job.Attempt() != op.Attempt || s.Stopping || op.Term != s.Term {
		return refuse(fault.Conflict, "job %d is not waiting to start", op.Job)
	}
	if asked := job.Spec.Ranks(); op.Map.Size() == 0 || asked != 0 && asked != op.Map.Size() {
		return refuse(fault.Invalid, "the map does not fit job %d", op.Job)
	}
	run := Run{Since: s.Index, Map: op.Map, Universe: max(s.eligibleSlots(job.Spec), op.Map.Size())}
	for _, share := range op.Map.Shares() {
		if node := s.Node(share.Daemon); node == nil || node.State != Up {
			return refuse(fault.Conflict, "the node with vpid %d is not up", share.Daemon)
		}
		run.Parts = append(run.Parts, Part{Node: share.Daemon, Ranks: share.Ranks, NodeRank: s.freeNodeRanks(share)})
	}
	slices.SortFunc(run.Parts, func(a, b Part) int { return cmp.Compare(a.Node, b.Node) })
	run.Unfinished = len(run.Parts)
	job = s.edit(op.Job)
	job.State, job.Run, job.Started = Running, run, s.Time
	s.jobs.file(job)
	return Result{}
}

// eligibleSlots counts a node once, although a sequence of hosts may name it often.
func (s *State) eligibleSlots(spec *Spec) (slots int) {
	counted := map[proc.Vpid]bool{}
	for _, node := range s.Eligible(spec) {
		if !counted[node.Vpid] {
			counted[node.Vpid], slots = true, slots+node.Slots
		}
	}
	return slots
}

// freeNodeRanks returns the start of the first gap in a node's node ranks that holds the share.
func (s *State) freeNodeRanks(share proc.Share) int {
	var taken []*Part
	for job := range s.RunningJobs() {
		if part := job.Run.Part(share.Daemon); part != nil && part.State == PartRunning {
			taken = append(taken, part)
		}
	}
	slices.SortFunc(taken, func(a, b *Part) int { return cmp.Compare(a.NodeRank, b.NodeRank) })
	first := 0
	for _, part := range taken {
		if first+share.Ranks <= part.NodeRank {
			break
		}
		first = part.NodeRank + part.Ranks
	}
	return first
}
