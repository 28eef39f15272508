// Package api is the calls that clients make on a daemon.
package api

import (
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// The calls. Each is harmless to repeat, on the same daemon or another.
const (
	Commit transport.Method[[]fsm.Command, Committed] = "submit"
	// A client waits for a turn, under a random number, before it commits more than one chunk's worth.
	AwaitTurn transport.Method[uint64, transport.None] = "turn"
	EndTurn   transport.Method[uint64, transport.None] = "endturn"

	GetStatus transport.Method[transport.None, Status]      = "status"
	Nodes     transport.Method[transport.None, []Node]      = "nodes"
	Jobs      transport.Method[JobQuery, Page[Job]]         = "jobs"
	Events    transport.Method[EventQuery, Page[Event]]     = "events"
	GetMap    transport.Method[proc.JobID, JobMap]          = "map"
	Processes transport.Method[ProcessQuery, Page[Process]] = "procs"

	Get   transport.Method[KeyQuery, Stored]         = "get"
	Peek  transport.Method[KeyQuery, Stored]         = "peek" // Get from the daemon's own copy
	List  transport.Method[KeyQuery, Page[fsm.Item]] = "list"
	Watch transport.Method[WatchQuery, Changes]      = "watch"

	Fit        transport.Method[FitQuery, Fitting]                 = "fit"
	AwaitJob   transport.Method[ProgressQuery, Progress]           = "awaitjob"
	ReadOutput transport.Method[OutputQuery, OutputPiece]          = "output"
	WriteInput transport.Method[Input, keeper.InputProgress]       = "input"
	Fence      transport.Method[keeper.FenceEntry, transport.None] = "fence"

	Results     transport.Method[ResultQuery, ResultPage]       = "results"
	ReadSegment transport.Method[SegmentQuery, transport.Cargo] = "segment" // fails with fault.Evicted if every copy is gone, or fault.Damaged
	Why         transport.Method[proc.Name, []string]           = "why"

	UpdateNode transport.Method[fsm.UpdateNode, transport.None] = "updatenode" // of the daemon called
	// These are for the daemon called, from the process that starts nodes.
	Introduce   transport.Method[[]clusterdir.Contact, transport.None] = "introduce"
	Found       transport.Method[transport.None, transport.None]       = "found"
	ClaimOutput transport.Method[transport.None, transport.None]       = "claim"
	Leave       transport.Method[transport.None, transport.None]       = "leave"
	Restart     transport.Method[transport.None, transport.None]       = "restart" // the daemon called, but not its keeper

	// These are for chaos tests, and for the daemon called. Digest is told whether to hash.
	ApplyCuts transport.Method[transport.None, transport.None] = "cuts"
	Digest    transport.Method[bool, StateDigest]              = "digest"

	AwaitEmpty transport.Method[proc.Vpid, bool]                = "awaitempty"
	AwaitUp    transport.Method[UpQuery, UpProgress]            = "awaitup"
	AwaitQuiet transport.Method[transport.None, bool]           = "awaitquiet" // until no job runs on a node that is up
	Stop       transport.Method[transport.None, transport.None] = "stop"       // the daemon called, as part of stopping them all
)

// Committed answers Commit.
type Committed struct {
	Results []fsm.Result
	Index   uint64 // some index that the log has reached
}

// Page is part of a list.
type Page[T any] struct {
	Items []T
	More  bool
	// Next is the job, rank or event that the next page is from. With a filter,
	// a page that is empty may have more after it.
	Next uint64
}

// JobQuery asks for the jobs from one on, or with Only for that one.
type JobQuery struct {
	From proc.JobID
	Only bool
	// Newest reverses the order, and makes a From of 0 the newest job.
	Newest bool
	Filter
}

// ProcessQuery asks for a job's processes from one on, or with Only for that one.
type ProcessQuery struct {
	From proc.Name
	Only bool
	Filter
}

// Filter narrows a list of jobs or processes. What is left empty does not.
type Filter struct {
	States []string
	Node   string // that it runs on, or ran on last
	Limit  int    // of the rows in a page
}

// EventQuery asks for the events that are kept from one on, and with Wait waits a while for one.
type EventQuery struct {
	From  uint64
	Limit int
	Wait  bool
}

// JobMap is all that it takes to look up a job's ranks.
type JobMap struct {
	Attempt int
	Map     proc.Map
	Nodes   []Node
}

// KeyQuery asks for a key, or for those with a prefix from one on.
type KeyQuery struct {
	Scope fsm.Scope `codec:"s"`
	Key   string    `codec:"k"`
	From  string    `codec:"f,omitempty"`
	Stale bool      `codec:"x,omitempty"`
}

// Stored is the value of a key.
type Stored struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Type     proc.Type
	Revision uint64
	transport.Cargo
}

// Item returns the value with its key.
func (s Stored) Item(key string) fsm.Item {
	return fsm.Item{Key: key, Value: proc.Value{Type: s.Type, Data: s.Data}, Revision: s.Revision}
}

// WatchQuery waits for changes after a revision. With none it asks for the current revision.
type WatchQuery struct {
	Scope  fsm.Scope
	Prefix string
	After  *uint64
}

// Changes answers a WatchQuery.
type Changes struct {
	Items []fsm.Item
	Next  uint64 // the revision to continue after
}

// Host names a node that a job may use, and at most how many of its slots (0 for all).
type Host struct {
	Name  string
	Slots int
}

// FitQuery asks where a job would go if the nodes were idle.
type FitQuery struct {
	Spec  fsm.Spec // without Hosts
	Hosts []Host
}

// Fitting answers a FitQuery.
type Fitting struct {
	Hosts []fsm.Host
	Map   proc.Map
}

// ProgressQuery waits for a job to change after an index, or with 0 asks how it stands.
type ProgressQuery struct {
	Job   proc.JobID
	After uint64
}

// Progress is what an attached client follows.
type Progress struct {
	// Changed is the next query's After. If it is this one's, nothing else is set.
	Changed   uint64
	Job       Job
	Attempts  []fsm.Attempt
	Since     uint64     // the index at which the last attempt started, or 0
	Stdin     *proc.Vpid // where the rank that takes input is, in that attempt
	RetriedAt int        // where a farm's results since its last retry begin
	Spawned   []proc.JobID
}

// OutputQuery asks for output from one node, through any daemon.
type OutputQuery struct {
	keeper.PartRef
	Node   proc.Vpid
	Offset int64
	Wait   bool
}

// MaxOutputPiece is the length of a piece of output, unless fewer bytes are there.
const MaxOutputPiece = 512 << 10

// OutputPiece is some bytes of a spool file.
type OutputPiece struct {
	transport.Cargo
	Size int64 // that the file is known to have reached
	// End is set when no more will come, or without Wait when there is no more yet.
	End bool
}

// Input is stdin for a rank on one node, through any daemon.
type Input struct {
	keeper.Input
	Node proc.Vpid
}

// UpQuery waits for nodes to join in a launch, and for the voters to be in place.
type UpQuery struct {
	Launch  uint64
	Names   []string
	Without string // also until this node has gone, and no voter is down
}

// UpProgress answers an UpQuery.
type UpProgress struct {
	Missing []string
	Ready   bool
}

// ResultQuery asks for the results of a farm's tasks that have output.
type ResultQuery struct {
	Job   proc.JobID
	Index uint64 // that the daemon must have applied
	// From is a place among the results as they came, or with ByTask a task.
	From   int
	ByTask bool
	Only   bool // that one task
	// Since, with ByTask, leaves out the results that came before that place.
	Since int
	// Wait is set to wait for more, and with ByTask not to pass an unfinished task.
	Wait      bool
	Inherited bool // also those from an earlier farm of the same name
	Tags      bool
}

// ResultPage answers a ResultQuery.
type ResultPage struct {
	Items []TaskOutput
	Next  int
	End   bool
}

// TaskOutput says where a task's output is.
type TaskOutput struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Task   proc.Rank
	Output fsm.Extent
	Tag    string
}

// MaxSegmentRead is the most that one SegmentQuery may ask for.
const MaxSegmentRead = 32 * fsm.FrameSize

// SegmentQuery asks for whole frames of task output, from whichever node has them.
type SegmentQuery struct {
	Segment      fsm.SegmentID
	Offset, Size int64
}

// StateDigest sums up a daemon's copy of the state.
type StateDigest struct {
	Index   uint64
	Hash    string
	Exposed int // the segments of output that still need another copy
}
