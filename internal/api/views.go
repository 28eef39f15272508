package api

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// Status describes the cluster as one daemon sees it.
type Status struct {
	Cluster string `json:"cluster"`
	// Head is the leading node's name, or empty if none is in reach.
	Head   string   `json:"head"`
	Term   uint64   `json:"term"`
	Index  uint64   `json:"index"`
	Voters []string `json:"voters"`
	// Tolerates is how many more voters may be lost at once.
	Tolerates int    `json:"tolerates"`
	Nodes     int    `json:"nodes"`
	NodesUp   int    `json:"nodes_up"`
	Slots     int    `json:"slots"`
	Pending   int    `json:"jobs_pending"`
	Running   int    `json:"jobs_running"`
	Launch    uint64 `json:"launch"`
	// Behind is how many log entries the daemon lacked when it last asked the
	// head, and Contact how many seconds ago its copy was known to be current.
	Behind  uint64  `json:"behind"`
	Contact float64 `json:"contact_seconds"`
	// Events is the id of the latest event.
	Events     uint64 `json:"last_event"`
	HasLog     bool   `json:"has_log"` // the daemon that answered has a Raft log
	AnsweredBy string `json:"answered_by"`
	// Stale is set when no head confirmed the answer.
	Stale bool `json:"stale"`
}

// Node is an entry of the node map.
type Node struct {
	Name    string    `json:"name"`
	Aliases []string  `json:"aliases"`
	Vpid    proc.Vpid `json:"vpid"`
	State   string    `json:"state"` // up, suspect, draining, lost or left
	Role    string    `json:"role"`  // head, voter or replica
	Slots   int       `json:"slots"`
	CPUs    int       `json:"cpus"`
	Memory  int64     `json:"memory"` // bytes
	GPUs    []string  `json:"gpus"`
	// Deadline is the end of the node's allocation, if that is known.
	Deadline Instant `json:"deadline,omitempty"`
	Arch     string  `json:"arch"`
	URI      string  `json:"uri"`
	Addr     string  `json:"addr"`
	// Ranks and Tasks count what is running on it.
	Ranks int `json:"ranks"`
	Tasks int `json:"tasks"`
	// HTTP is the URL of the daemon's HTTP interface.
	HTTP      string `json:"http"`
	PID       int    `json:"pid"`
	KeeperPID int    `json:"keeper_pid"`
	DataDir   string `json:"data_dir"`
	// Version is that of its daemon.
	Version string `json:"version"`
	// Trouble says why the node cannot keep the log, if it cannot.
	Trouble string `json:"trouble,omitempty"`
	Stale   bool   `json:"stale"`
}

// Instant is a moment in Unix nanoseconds, or 0 for one that has not come.
type Instant int64

// Time returns the instant, or the zero Time.
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(i))
}

// MarshalText writes RFC 3339.
func (i Instant) MarshalText() ([]byte, error) { return i.Time().UTC().MarshalText() }

// Job describes a job. The counts are of its processes.
type Job struct {
	ID        proc.JobID `json:"id"`
	Name      string     `json:"name"`
	Kind      string     `json:"kind"`
	State     string     `json:"state"` // pending, running, done, failed or cancelled
	Command   []string   `json:"command"`
	Total     int        `json:"total"`
	Pending   int        `json:"pending"`
	Running   int        `json:"running"`
	Done      int        `json:"done"`
	Failed    int        `json:"failed"`
	Cancelled int        `json:"cancelled"`
	// Skipped counts those of Done that an earlier farm of the same name had done.
	Skipped int `json:"skipped"`
	Attempt int `json:"attempt"`
	// ExitCode is the status of the command that ran it, once it has ended.
	ExitCode *int `json:"exit_code"`
	// Reason says why it did not succeed.
	Reason    string  `json:"reason"`
	Submitted Instant `json:"submitted,omitempty"`
	Started   Instant `json:"started,omitempty"`
	Ended     Instant `json:"ended,omitempty"`
	Stale     bool    `json:"stale"`
}

// Process is an entry of a job's process map.
type Process struct {
	// Rows travel without their field names, so new fields go last.
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Job   proc.JobID `json:"job"`
	Rank  proc.Rank  `json:"rank"`
	State string     `json:"state"`
	// Node is empty, and Daemon nil, until the process has been placed.
	Node      string     `json:"node"`
	Daemon    *proc.Vpid `json:"daemon"`
	Arch      string     `json:"arch"`
	LocalRank int        `json:"local_rank"`
	NodeRank  int        `json:"node_rank"`
	App       int        `json:"app"`
	// IsLocal is set if the process is on the node of the daemon that answered.
	IsLocal  bool `json:"is_local"`
	PID      int  `json:"pid"`
	Attempt  int  `json:"attempt"`
	Attempts int  `json:"attempts"` // how many have begun
	ExitCode *int `json:"exit_code"`
	// For ranks: the sizes of the job, of its share on the rank's first node and of
	// the rank's program, the number of programs, and the program's first rank.
	Size      int        `json:"size,omitempty"`
	LocalSize int        `json:"local_size,omitempty"`
	AppSize   int        `json:"app_size,omitempty"`
	Apps      int        `json:"apps,omitempty"`
	AppLeader *proc.Rank `json:"app_leader,omitempty"`
	// The rest is for tasks. Input is the array value, the line or the CSV row.
	Input      []string `json:"input,omitempty"`
	Started    Instant  `json:"started,omitempty"`
	Ended      Instant  `json:"ended,omitempty"`
	PeakMemory int64    `json:"peak_memory,omitempty"` // resident bytes

	Stale bool `json:"stale"`
	// Details is set for a rank that has been placed, and was looked up by name.
	Details *Details `json:"details,omitempty"`
}

// Event is a line of the cluster's history.
type Event struct {
	ID   uint64     `json:"id"` // from 1, without gaps
	Time Instant    `json:"time"`
	Kind string     `json:"kind"` // election, voters, node, job, requeue or cluster
	Node string     `json:"node,omitempty"`
	Job  proc.JobID `json:"job,omitempty"`
	// Message is for people, and its wording may change.
	Message string `json:"message"`
}

// UnmarshalText reads RFC 3339.
func (i *Instant) UnmarshalText(text []byte) error {
	var t time.Time
	err := t.UnmarshalText(text)
	*i = Instant(t.UnixNano())
	return err
}

// Queries is the questions that show no environment, output or stored value.
// A daemon answers them itself, and a client through any daemon.
type Queries struct {
	Status    func(context.Context, transport.None) (Status, error)
	Nodes     func(context.Context, transport.None) ([]Node, error)
	Jobs      func(context.Context, JobQuery) (Page[Job], error)
	Processes func(context.Context, ProcessQuery) (Page[Process], error)
	Events    func(context.Context, EventQuery) (Page[Event], error)
}
