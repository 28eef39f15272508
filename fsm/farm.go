package fsm

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/tidwall/btree"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/tasklist"
	"github.com/muster-hpc/muster/proc"
)

// MaxRetries bounds FarmSpec.Retries.
const MaxRetries = 10000

// Resources is what a task needs, or a node has.
type Resources struct {
	CPUs   int   `codec:"cpus"`
	Memory int64 `codec:"mem"` // bytes
	GPUs   int   `codec:"gpus"`
}

// FitIn returns how many tasks with these needs, which include a CPU, fit in capacity.
func (r Resources) FitIn(capacity Resources) int {
	n := capacity.CPUs / r.CPUs
	if r.Memory > 0 {
		n = min(n, int(capacity.Memory/r.Memory))
	}
	if r.GPUs > 0 {
		n = min(n, capacity.GPUs/r.GPUs)
	}
	return max(n, 0)
}

// FarmSpec makes a job a farm. The job's one App is the template of its tasks'
// commands, and its Timeout is each task's.
type FarmSpec struct {
	Tasks  tasklist.List `codec:"tasks"`
	Shell  bool          `codec:"shell"`  // each task is a line for the shell
	Output string        `codec:"output"` // the template of a file for each task's stdout
	Needs  Resources     `codec:"needs"`
	// Ranks, unless 0, makes each task a parallel job.
	Ranks      int `codec:"ranks"`
	MaxRunning int `codec:"maxrunning"`
	Priority   int `codec:"priority"`
	Retries    int `codec:"retries"`
	MaxFails   int `codec:"maxfails"`
	// MaxDeaths is how many nodes may be lost under one task before it fails.
	MaxDeaths uint8 `codec:"maxdeaths"`
	// RealDir is a named farm's working directory without symbolic links. Unless
	// IgnoreDir is set, the farm resumes only one that had the same.
	RealDir   string `codec:"realdir,omitempty"`
	IgnoreDir bool   `codec:"ignoredir,omitempty"`
}

// NodeNeeds returns what a task takes on the node that holds it. One of several
// ranks takes nothing there: its ranks take slots wherever they go.
func (f *FarmSpec) NodeNeeds() Resources {
	if f.Ranks > 0 {
		return Resources{}
	}
	return f.Needs
}

// Command compiles a farm's command.
func (sp *Spec) Command() (*tasklist.Command, error) {
	return tasklist.NewCommand(sp.Apps[0].Argv, sp.Farm.Output, &sp.Farm.Tasks, sp.Farm.Shell)
}

// CheckFarm refuses a farm that could not be run.
func (sp *Spec) CheckFarm() error {
	f := sp.Farm
	if min(f.Ranks, f.MaxRunning, f.Retries, f.MaxFails, f.Needs.CPUs-1, f.Needs.GPUs, int(f.MaxDeaths)-1) < 0 || f.Needs.Memory < 0 || f.Retries > MaxRetries {
		return fault.Invalid.Errorf("a farm's counts cannot be negative, and it may have %d retries at most", MaxRetries)
	}
	if err := f.Tasks.Validate(); err != nil || f.Tasks.Len() == 0 {
		return fault.Invalid.Errorf("the farm has no valid list of tasks")
	}
	if _, err := sp.Command(); err != nil {
		return fault.Invalid.Errorf("%v", err)
	}
	return nil
}

// Lane is a queue of tasks, by how many nodes have been lost under them.
type Lane uint8

// The lanes.
const (
	Clean     Lane = iota
	Suspected      // once
	Accused        // more often
	Lanes
)

// Farm is the progress of a farm. A task without a final record is in exactly
// one place: a queue, a hand, or Awaited.
type Farm struct {
	Records recordLog `codec:"records"`
	Done    int       `codec:"done"`
	Failed  int       `codec:"failed"`
	Skipped int       `codec:"skipped"` // of Done: inherited
	// Next is the first task that has never been handed out. Those before it
	// that must be again are in queues.
	Next    proc.Rank `codec:"next"`
	Tickets uint64    `codec:"tickets"` // the number handed out
	Hands   []Hand    `codec:"hands"`   // in order of vpid
	// SetAside lists the nodes that failed tasks which others could run.
	SetAside []Aside `codec:"aside"`
	// StoreError is the last reason why output could not be stored.
	StoreError string `codec:"storeerror"`
	// Segments lists, in order, the segments that the records point into.
	Segments []SegmentID `codec:"segments"`
	// RetriedAt is the number of records before the last retry.
	RetriedAt int `codec:"retriedat"`

	// When a farm of the same name takes this one's place, tasks that both have
	// run on. Heirs says whose results theirs are, and the heir has them Awaited.
	Heirs   map[uint64]proc.Name `codec:"heirs"` // by ticket
	Awaited map[proc.Rank]bool   `codec:"awaited"`
	// Covered is set if a later farm has inherited every result.
	Covered bool `codec:"covered"`
	// Runs are the parallel jobs of the tasks.
	Runs []TaskRun `codec:"runs"`

	// The rest is derived. A fork shares it and must not use it.
	latest [][]uint32 // each task's last record, from 1, in pages
	queues *[Lanes]btree.Set[proc.Rank]
}

const tasksInPage = 1024

func newFarm(tasks int) *Farm {
	f := new(Farm)
	f.index(tasks)
	return f
}

// index builds what is derived.
func (f *Farm) index(tasks int) {
	f.latest, f.queues = make([][]uint32, (tasks+tasksInPage-1)/tasksInPage), new([Lanes]btree.Set[proc.Rank])
	for i := range f.Records.len() {
		f.setLatest(f.Records.at(i).Task, i+1)
	}
	out := map[proc.Rank]bool{}
	for i := range f.Hands {
		for _, held := range f.Hands[i].Held {
			out[held.Task] = true
		}
		for _, record := range f.Hands[i].Doubtful {
			out[record.Task] = true
		}
	}
	for task := range f.Next {
		if f.open(task) && !out[task] {
			f.enqueue(task)
		}
	}
}

func (f *Farm) clone() *Farm {
	c := *f
	c.Records, c.Hands, c.SetAside = slices.Clone(f.Records), slices.Clone(f.Hands), slices.Clone(f.SetAside)
	c.Segments, c.Runs, c.Heirs, c.Awaited = slices.Clone(f.Segments), slices.Clone(f.Runs), maps.Clone(f.Heirs), maps.Clone(f.Awaited)
	for i := range c.Hands {
		c.Hands[i].Held = slices.Clone(c.Hands[i].Held)
	}
	return &c
}

func (f *Farm) setLatest(task proc.Rank, place int) {
	page := &f.latest[task/tasksInPage]
	if *page == nil {
		*page = make([]uint32, tasksInPage)
	}
	(*page)[task%tasksInPage] = uint32(place)
}

func (f *Farm) placeOf(task proc.Rank) int {
	if page := f.latest[task/tasksInPage]; page != nil {
		return int(page[task%tasksInPage])
	}
	return 0
}

// Latest returns a task's last record, or if it has none the zero Record.
func (f *Farm) Latest(task proc.Rank) Record {
	if place := f.placeOf(task); place > 0 {
		return f.Records.at(place - 1)
	}
	return Record{}
}

// History returns a task's records, oldest first.
func (f *Farm) History(task proc.Rank) (records []Record) {
	for place := f.placeOf(task); place > 0; place = int(records[len(records)-1].previous) {
		records = append(records, f.Records.at(place-1))
	}
	slices.Reverse(records)
	return records
}

// Recorded returns the number of records.
func (f *Farm) Recorded() int { return f.Records.len() }

// Result returns the record at a place in the log, from 0, if it is a task's result today.
func (f *Farm) Result(place int) (Record, bool) {
	record := f.Records.at(place)
	return record, record.Final && f.placeOf(record.Task) == place+1
}

// RecordedSince reports whether a task's last record is at or after a place in the log.
func (f *Farm) RecordedSince(task proc.Rank, place int) bool { return f.placeOf(task) > place }

// write adds a record, and counts it if it is a result.
func (f *Farm) write(r Record) {
	r.previous = uint32(f.placeOf(r.Task))
	f.Records.add(&r)
	f.setLatest(r.Task, f.Records.len())
	f.count(&r, 1)
	if segment := r.Effort.Output.Segment; r.Effort.Output.Size() > 0 {
		if i, known := slices.BinarySearch(f.Segments, segment); !known {
			f.Segments = slices.Insert(f.Segments, i, segment)
		}
	}
}

func (f *Farm) count(r *Record, by int) {
	switch {
	case r.Final && r.Inherited:
		f.Done, f.Skipped = f.Done+by, f.Skipped+by
	case r.Final && r.Effort.Ending == Succeeded:
		f.Done += by
	case r.Final:
		f.Failed += by
	}
}

// open reports whether a task still needs a result from this farm's own nodes.
func (f *Farm) open(task proc.Rank) bool { return !f.Latest(task).Final && !f.Awaited[task] }

// LaneOf returns the lane in which a task is handed out.
func (f *Farm) LaneOf(task proc.Rank) Lane { return min(Lane(f.Latest(task).Deaths), Accused) }

func (f *Farm) enqueue(task proc.Rank) {
	if task < f.Next {
		f.queues[f.LaneOf(task)].Insert(task)
	}
}

// dequeue takes a lane's first task, of so many in all.
func (f *Farm) dequeue(lane Lane, tasks int) (proc.Rank, bool) {
	if task, ok := f.queues[lane].PopMin(); ok || lane != Clean {
		return task, ok
	}
	for int(f.Next) < tasks {
		if f.Next++; f.open(f.Next - 1) {
			return f.Next - 1, true
		}
	}
	return 0, false
}

// Out counts the tasks that are in hands, and how many of those are known to be running.
func (f *Farm) Out() (out, running int) {
	for i := range f.Hands {
		out += len(f.Hands[i].Held) + len(f.Hands[i].Doubtful)
		running += f.Hands[i].Running
	}
	return out, running
}

// Queued counts a farm's tasks that wait to be handed out, by lane.
func (j *Job) Queued() (queued [Lanes]int) {
	f := j.Farm
	out, _ := f.Out()
	queued[Suspected], queued[Accused] = f.queues[Suspected].Len(), f.queues[Accused].Len()
	queued[Clean] = j.Size() - f.Done - f.Failed - out - len(f.Awaited) - queued[Suspected] - queued[Accused]
	return queued
}

// Hand returns the farm's hand on a node, or nil.
func (f *Farm) Hand(node proc.Vpid) *Hand {
	if i, ok := f.findHand(node); ok {
		return &f.Hands[i]
	}
	return nil
}

func (f *Farm) findHand(node proc.Vpid) (int, bool) {
	return sort.Find(len(f.Hands), func(i int) int { return cmp.Compare(node, f.Hands[i].Node) })
}

func (j *Job) farmCounts() (c Counts) {
	c[Done], c[Failed] = j.Farm.Done, j.Farm.Failed
	_, c[Running] = j.Farm.Out()
	rest := Pending
	if j.Outcome.Cause != NoCause {
		rest = Cancelled
	}
	c[rest] = j.Size() - c[Done] - c[Failed] - c[Running]
	return c
}
