package fsm

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/place"
	"github.com/muster-hpc/muster/proc"
)

// Exit statuses that do not come from a process.
const (
	StatusFailed     = 1
	StatusTimeLimit  = 124
	StatusMuster     = 125
	StatusTerminated = 128 + 15
)

// JobState is the state of a job, or of one of its processes.
type JobState uint8

// The states of a job.
const (
	Pending JobState = iota
	Running
	Done
	Failed
	Cancelled
)

// JobStates names the states.
var JobStates = []string{"pending", "running", "done", "failed", "cancelled"}

func (s JobState) String() string { return JobStates[s] }

// Ended reports whether the state is final.
func (s JobState) Ended() bool { return s >= Done }

// App is one program of a job and how many ranks run it.
type App struct {
	Argv []string `codec:"argv"`
	// Ranks may be 0 in a job of one program, for a rank in every slot.
	Ranks int `codec:"n"`
	// Dir, if set, replaces the job's. Env goes over the job's and the node's variables.
	Dir string   `codec:"dir"`
	Env []string `codec:"env"`
}

// Host is a node that a job is restricted to.
type Host struct {
	Node  proc.Vpid `codec:"node"`
	Slots int       `codec:"slots"` // the most that the job may use; 0 for all
}

// Spec is a job as it was submitted. It never changes.
type Spec struct {
	Name     string        `codec:"name"`
	Apps     []App         `codec:"apps"`
	Dir      string        `codec:"dir"`
	Env      []string      `codec:"env"`
	Policy   place.Policy  `codec:"policy"`
	Binding  place.Binding `codec:"binding"`
	Hosts    []Host        `codec:"hosts"` // none for every node
	Restarts int           `codec:"restarts"`
	Timeout  time.Duration `codec:"timeout"` // of each attempt; 0 for none
	Grace    time.Duration `codec:"grace"`   // from SIGTERM to SIGKILL
	After    proc.JobID    `codec:"after"`   // a job that must succeed first
	// Stdin is the rank that the submitter sends input to, if any.
	Stdin   *proc.Rank `codec:"stdin"`
	Farm    *FarmSpec  `codec:"farm"`
	Parent  *Parent    `codec:"parent"`
	Spawner *Spawner   `codec:"spawner,omitempty"`
	// With Respawn, Restarts limits each rank instead of the job.
	OnRankFailure Tolerance `codec:"onfailure,omitempty"`
	// Slots holds each rank's cores as a rankfile names them. Where it names none, Binding holds.
	Slots []string `codec:"slots,omitempty"`
	// ReportBindings starts each rank's stderr with where it is bound.
	ReportBindings bool `codec:"report,omitempty"`
}

// Ranks returns the number of ranks asked for, or 0 for one in every slot.
func (sp *Spec) Ranks() (n int) {
	for _, app := range sp.Apps {
		n += app.Ranks
	}
	return n
}

// AppOf returns the number of the program that a rank runs.
func (sp *Spec) AppOf(rank proc.Rank) int {
	end := 0
	for i, app := range sp.Apps {
		if end += app.Ranks; int(rank) < end {
			return i
		}
	}
	return 0
}

// SlotOf returns the cores that a rank is to be bound to, if the job names any.
func (sp *Spec) SlotOf(rank proc.Rank) string {
	if int(rank) < len(sp.Slots) {
		return sp.Slots[rank]
	}
	return ""
}

// Leader returns the first rank that runs a program.
func (sp *Spec) Leader(app int) proc.Rank { return proc.Rank((&Spec{Apps: sp.Apps[:app]}).Ranks()) }

// Cause is why a job is stopped. When there are several, the greatest counts:
// ranks often crash from a peer's loss before the node is declared lost.
type Cause uint8

// The causes.
const (
	NoCause Cause = iota
	RankFailure
	NodeLoss
	Verdict     // the head's: out of time, or unable to start
	Replacement // by a farm of the same name, which keeps the running tasks that it wants
	Cancellation
)

// Outcome is how a job ended, or will once its processes are gone.
type Outcome struct {
	Cause  Cause  `codec:"cause"`
	Status int    `codec:"status"`
	Reason string `codec:"reason"`
}

// Job is a submission and all that has become of it.
type Job struct {
	ID      proc.JobID `codec:"id"`
	Spec    *Spec      `codec:"spec"`
	State   JobState   `codec:"state"`
	Outcome Outcome    `codec:"outcome"`
	Changed uint64     `codec:"changed"` // the index of the last entry that changed it

	Submitted int64 `codec:"submitted"`
	Started   int64 `codec:"started"`
	Ended     int64 `codec:"ended"`

	// A farm has a Farm, and any other job a Run.
	Farm *Farm `codec:"farm"`
	Run  Run   `codec:"run"`
	// Earlier holds the attempts that were cut short and started again.
	Earlier []Attempt `codec:"earlier"`
	// Spawned lists the jobs that its ranks have started, in all attempts.
	Spawned []proc.JobID `codec:"spawned,omitempty"`

	// Recorded is the last phase that an event told of.
	Recorded *Phase `codec:"recorded"`

	generation uint64
}

// Size returns the number of tasks or ranks, which is 0 while it depends on the nodes.
func (j *Job) Size() int {
	if j.Spec.Farm != nil {
		return j.Spec.Farm.Tasks.Len()
	}
	return max(j.Run.Map.Size(), j.Spec.Ranks())
}

// Attempt returns the number of the current attempt, from 0.
func (j *Job) Attempt() int { return len(j.Earlier) }

// CheckRank returns fault.NotFound unless the job has that rank.
func (j *Job) CheckRank(rank proc.Rank) error {
	if int(rank) >= j.Size() {
		return fault.NotFound.Errorf("job %d has no rank %d: its size is %d", j.ID, rank, j.Size())
	}
	return nil
}

// jobTable copies on write: a job from an earlier generation may be shared
// with a fork, so it is cloned before its first change.
type jobTable struct {
	byID             btree.Map[proc.JobID, *Job]
	pending, running btree.Set[proc.JobID]
	queue            queue
	farmsNamed       groups[string]
	last             proc.JobID
	generation       uint64
	filed            []*Job // during the current operation
}

func (t *jobTable) fork() jobTable {
	t.generation++
	return jobTable{byID: *t.byID.Copy(), last: t.last}
}

// file stores a job under its current state.
func (t *jobTable) file(job *Job) {
	job.generation = t.generation
	t.byID.Set(job.ID, job)
	t.filed = append(t.filed, job)
	t.pending.Delete(job.ID)
	t.running.Delete(job.ID)
	switch job.State {
	case Pending:
		t.pending.Insert(job.ID)
	case Running:
		t.running.Insert(job.ID)
	}
	t.requeue(job, job.State == Pending)
	if job.Spec.Farm != nil && job.Spec.Name != "" {
		t.farmsNamed.add(job.Spec.Name, job.ID)
	}
}

func (t *jobTable) remove(id proc.JobID) {
	if job, ok := t.byID.Delete(id); ok {
		t.pending.Delete(id)
		t.running.Delete(id)
		t.requeue(job, false)
		t.farmsNamed.remove(job.Spec.Name, id)
	}
}

// edit returns a job that exists, for changing.
func (s *State) edit(id proc.JobID) *Job {
	job, _ := s.jobs.byID.Get(id)
	if job.generation != s.jobs.generation {
		clone := *job
		clone.Run = job.Run.clone()
		clone.Earlier = slices.Clone(job.Earlier)
		if job.Farm != nil {
			clone.Farm = job.Farm.clone()
		}
		job = &clone
		s.jobs.file(job)
	}
	job.Changed = s.Index
	s.touch()
	return job
}

// Job returns a job, or fault.NotFound.
func (s *State) Job(id proc.JobID) (*Job, error) {
	if job, ok := s.jobs.byID.Get(id); ok {
		return job, nil
	}
	return nil, fault.NotFound.Errorf("job %d not found", id)
}

// Jobs yields the users' jobs in order, from the given id on.
func (s *State) Jobs(from proc.JobID) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		s.jobs.byID.Ascend(from, func(id proc.JobID, job *Job) bool { return id < FirstTaskRun && yield(job) })
	}
}

// JobsBack yields the users' jobs newest first, from the given id down, or with 0 from the newest.
func (s *State) JobsBack(from proc.JobID) iter.Seq[*Job] {
	if from == 0 || from >= FirstTaskRun {
		from = FirstTaskRun - 1
	}
	return func(yield func(*Job) bool) {
		s.jobs.byID.Descend(from, func(_ proc.JobID, job *Job) bool { return yield(job) })
	}
}

// Unfinished counts the jobs that have not ended.
func (s *State) Unfinished() (pending, running int) {
	return s.jobs.pending.Len(), s.jobs.running.Len()
}

// Idle reports whether every job has ended.
func (s *State) Idle() bool { return s.jobs.pending.Len()+s.jobs.running.Len() == 0 }

// PendingJobs yields the jobs that wait to start, in order.
func (s *State) PendingJobs() iter.Seq[*Job] { return s.jobs.in(&s.jobs.pending) }

// RunningJobs yields the jobs that hold nodes, in order.
func (s *State) RunningJobs() iter.Seq[*Job] { return s.jobs.in(&s.jobs.running) }

// in yields the jobs of a set, which may be nil.
func (t *jobTable) in(set *btree.Set[proc.JobID]) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		if set == nil {
			return
		}
		set.Scan(func(id proc.JobID) bool {
			job, _ := t.byID.Get(id)
			return yield(job)
		})
	}
}

// Eligible returns the available nodes that a job may use, in the order in which
// it is mapped onto them, with the slots that it may use on each.
func (s *State) Eligible(spec *Spec) (nodes []place.Node) {
	offer := func(node *Node, slots int) {
		nodes = append(nodes, spec.Policy.Offer(place.Node{Vpid: node.Vpid, Slots: slots, Shape: node.Shape}))
	}
	for _, host := range spec.Hosts {
		if node := s.Node(host.Node); node != nil && node.Available() {
			offer(node, min(node.Slots, cmp.Or(host.Slots, node.Slots)))
		}
	}
	if len(spec.Hosts) == 0 {
		for node := range s.Nodes() {
			if node.Available() {
				offer(node, node.Slots)
			}
		}
	}
	return nodes
}
