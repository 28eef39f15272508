package keeper

import (
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// The calls that a daemon makes on its keeper. The daemon may die at any
// moment and remembers nothing, so each is harmless to repeat.
const (
	Obey        transport.Method[Orders, []Need]                 = "obey"
	Launch      transport.Method[Launching, transport.None]      = "launch"
	Release     transport.Method[Releasing, transport.None]      = "release"
	Deal        transport.Method[Dealing, transport.None]        = "deal"
	Collect     transport.Method[uint64, Collected]              = "collect" // takes the count of news committed
	AwaitOutput transport.Method[OutputQuery, OutputProgress]    = "awaitoutput"
	WriteInput  transport.Method[Input, InputProgress]           = "input"
	EnterFence  transport.Method[FenceEntry, transport.None]     = "fence"
	Export      transport.Method[Exporting, []byte]              = "export"
	Leave       transport.Method[transport.None, transport.None] = "leave"
)

// Hold is the longest that a call waits for news before it returns without.
const Hold = 2 * time.Second

// Orders is all that should be running on the node, as of one log entry.
type Orders struct {
	Epoch, Index uint64
	// LeaseUntil is on the keeper's Clock, and was granted at or before Index.
	LeaseUntil  time.Duration
	NodeTimeout time.Duration
	Parts       []PartOrder
	Hands       []HandOrder
}

// PartOrder is the node's share of one run.
type PartOrder struct {
	Run     fsm.RunID
	Stop    bool
	Fences  int // completed
	Lost    []proc.Rank
	Signals []fsm.Signal
}

// HandOrder is the node's share of one farm.
type HandOrder struct {
	Job    proc.JobID
	Hand   fsm.HandID
	Limit  int    // with 0, the tasks that have not started are released
	Ticket uint64 // the highest that the hand holds
	// Stop ends all its running tasks, and Unwanted some.
	Stop     bool
	Unwanted []uint64
	Signals  []fsm.Signal
}

// Need names a part or a hand for which the keeper lacks something too large for every Orders.
type Need struct {
	Run     fsm.RunID
	Launch  bool
	Release bool
	// A hand needs the tasks with tickets above Received.
	Hand     fsm.HandID
	Received uint64
}

// Dealing brings a hand its tasks, in order of ticket.
type Dealing struct {
	Job  proc.JobID
	Hand fsm.HandID
	// Spec comes without its list of tasks, and only if the Need had Launch.
	Spec  *fsm.Spec
	Size  int
	Tasks []Task
}

// Task is an attempt to make.
type Task struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Ticket  uint64
	Task    proc.Rank
	Attempt int
	Values  []string
}

// TaskRun is a task of several ranks, for the process that submits it.
type TaskRun struct {
	Parent         fsm.Parent
	Ranks          int
	Timeout, Grace time.Duration
}

// Launching is what it takes to start a part.
type Launching struct {
	Run      fsm.RunID
	Spec     *fsm.Spec
	Map      proc.Map
	Node     proc.Vpid
	Nodes    []pmix.Node // all that the map names
	Universe int
}

// Releasing is one page of a completed fence's cards.
type Releasing struct {
	Run   fsm.RunID
	Fence int // its number, from 1
	Cards []fsm.Card
	Last  bool
}

// Collected is the news that is not yet known to be committed.
type Collected struct {
	First uint64
	News  []fsm.News
	// Left is set once the keeper is leaving and all its processes are gone.
	Left bool
}

// PartRef names a part to a keeper that may not have heard of it yet.
type PartRef struct {
	Run   fsm.RunID
	Since uint64 // the index at which the run started
}

// OutputQuery asks how long a part's spool is.
type OutputQuery struct {
	PartRef
	Beyond int64 // wait for it to pass this length; -1 not to wait
}

// OutputProgress answers an OutputQuery.
type OutputProgress struct {
	Growing bool
	Size    int64 // only while growing; after that the file tells
}

// Input is a piece of a rank's stdin. With no data it shows that the sender lives.
type Input struct {
	PartRef
	Offset int64
	Data   []byte
	EOF    bool
}

// InputProgress says how much input the rank has been given.
type InputProgress struct {
	Offset int64
	Closed bool // it takes no more
}

// FenceEntry enters a rank in a fence without PMI.
type FenceEntry struct {
	Run   fsm.RunID
	Rank  proc.Rank
	Token uint64 // random, and the same when the call is repeated
}
