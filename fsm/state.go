// Package fsm is the replicated state: the node map, the jobs with their
// process maps, and the dstore. It is a pure function of the log, with no I/O,
// clock, goroutine, randomness or dependence on map order.
//
// Stored logs are replayed by later versions, so an operation's meaning and its
// codec tags never change. That is why policy, such as where a job goes, is
// decided outside and arrives here as an operation to check and record.
package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

// State is the whole replicated state. Readers may share it, but not with
// Apply or Fork, and must not change or keep what its methods point to.
type State struct {
	Header
	nodes    []Node // by vpid; a vpid that nobody has claimed has no name
	vpids    nodeIndex
	jobs     jobTable
	dstore   dstore
	sessions sessionTable
	staged   stagingArea
	events   []Event
	segments btree.Map[SegmentID, Segment]
}

// Header holds the state's small facts.
type Header struct {
	Index uint64 `codec:"index"` // of the last entry applied
	Time  int64  `codec:"time"`  // the heads' clock, in Unix nanoseconds; never goes back
	// Changed is the index of the last entry that touched a node, a job or this
	// header, so that reconcilers can sleep through key-value traffic.
	Changed uint64 `codec:"changed"`

	Term   uint64          `codec:"term"`
	Head   proc.MemberID   `codec:"head"`
	Voters []proc.MemberID `codec:"voters"`
	// Standbys keep a Raft log without a vote. Together with Voters they always
	// include all of Raft's own configuration.
	Standbys []proc.MemberID `codec:"standbys"`

	NodeTimeout time.Duration `codec:"timeout"`
	// Launch counts the times that the cluster has been brought up.
	Launch uint64 `codec:"launch"`
	// Launched is when its first node joined, and Expected how many it has.
	Launched int64 `codec:"launched"`
	Expected int   `codec:"expected"`
	Stopping bool  `codec:"stopping"`

	Elections   uint64     `codec:"elections"`
	LastEvent   uint64     `codec:"lastevent"`
	LastHand    HandID     `codec:"lasthand"`
	LastTaskRun proc.JobID `codec:"lasttaskrun"`
	// Reshuffled counts the changes after which output may need copying or deleting.
	Reshuffled uint64 `codec:"reshuffled"`
}

// KeepsLog reports whether a member must run Raft.
func (h *Header) KeepsLog(member proc.MemberID) bool {
	return slices.Contains(h.Voters, member) || slices.Contains(h.Standbys, member)
}

// New returns the state of an empty log.
func New() *State { return &State{} }

// Apply applies the log entry at index and returns a result for each of its
// commands. An error means that this version cannot understand the entry; the
// state must not be used after that.
func (s *State) Apply(index uint64, data []byte) ([]Result, error) {
	var entry Entry
	if err := wire.Unmarshal(data, &entry); err != nil {
		return nil, fmt.Errorf("log entry %d: %w", index, cmp.Or(CheckEntry(data), err))
	}
	if entry.Format > Format {
		return nil, fmt.Errorf("log entry %d: %w", index, NewerFormat(entry.Format))
	}
	s.Index = index
	s.advance(entry.Time)
	results := make([]Result, len(entry.Commands))
	for i := range entry.Commands {
		command := &entry.Commands[i]
		if int(command.Kind) >= len(opTypes) {
			return nil, fmt.Errorf("log entry %d: operation %d is %w", index, command.Kind, ErrNewerFormat)
		}
		results[i] = s.sessions.once(command.Request, s.Index, s.Time, func() Result { return s.execute(command) })
	}
	return results, nil
}

func (s *State) advance(now int64) {
	if now/int64(time.Minute) > s.Time/int64(time.Minute) {
		s.sessions.expire(now - int64(Retention))
		s.staged.expire(now - int64(Retention))
	}
	s.Time = max(s.Time, now)
}

func (s *State) execute(command *Command) Result {
	body := command.Body
	if command.Upload != 0 {
		var ok bool
		if body, ok = s.staged.take(command.Upload, command.Chunks); !ok {
			return refuse(fault.Conflict, "the upload expired before it was complete; send it again")
		}
	}
	op := opTypes[command.Kind]()
	if err := wire.Unmarshal(body, op); err != nil {
		return refuse(fault.Invalid, "malformed command")
	}
	defer s.recordJobs()
	return op.apply(s)
}

func (s *State) touch() { s.Changed = s.Index }

// Fork returns a copy that later entries do not change, for a snapshot. It
// shares all that is large with s.
func (s *State) Fork() *State {
	return &State{
		Header:   s.Header,
		nodes:    slices.Clone(s.nodes),
		vpids:    nodeIndex{*s.vpids.byName.Copy(), *s.vpids.byMember.Copy()},
		jobs:     s.jobs.fork(),
		dstore:   s.dstore.fork(),
		sessions: s.sessions.fork(),
		staged:   s.staged.fork(),
		events:   s.events,
		segments: *s.segments.Copy(),
	}
}

// Lead is the first entry of each head's term.
type Lead struct {
	Head proc.MemberID `codec:"head"`
	Term uint64        `codec:"term"`
}

func (op *Lead) apply(s *State) Result {
	if op.Term > s.Term {
		s.Head, s.Term = op.Head, op.Term
		if len(s.Voters) == 0 {
			s.Voters = []proc.MemberID{op.Head}
		}
		s.recordElection()
		s.touch()
	}
	return Result{}
}

// SetVoters records Raft's configuration, for the daemons outside Raft.
type SetVoters struct {
	Voters   []proc.MemberID `codec:"voters"`
	Standbys []proc.MemberID `codec:"standbys"`
	// Term, unless 0, is the head's, so that a deposed one cannot dismiss a voter.
	Term uint64 `codec:"term"`
}

func (op *SetVoters) apply(s *State) Result {
	if op.Term != 0 && op.Term != s.Term {
		return refuse(fault.Conflict, "the list is from an earlier head")
	}
	before := s.Voters
	if s.Voters, s.Standbys = op.Voters, op.Standbys; !slices.Equal(before, s.Voters) {
		s.recordVoters()
	}
	s.touch()
	return Result{}
}

// Shutdown cancels the running parallel jobs, interrupts the farms, and starts
// nothing more until the next launch.
type Shutdown struct{}

func (*Shutdown) apply(s *State) Result {
	s.Stopping = true
	s.record(ClusterEvent, "", 0, "the cluster is stopping")
	s.touch()
	for _, id := range s.jobs.running.Keys() {
		if job, err := s.Job(id); err == nil && job.Farm == nil {
			s.stop(s.edit(id), Outcome{Cause: Cancellation, Status: StatusTerminated, Reason: "the cluster was stopped"})
		}
	}
	return Result{}
}

// Stopped reports whether a Shutdown has run its course on the nodes that are up.
func (s *State) Stopped() bool {
	if !s.Stopping {
		return false
	}
	for node := range s.Nodes() {
		if node.State == Up && s.Busy(node.Vpid) {
			return false
		}
	}
	return true
}

// Busy reports whether a node may have processes of any job.
func (s *State) Busy(node proc.Vpid) bool {
	for job := range s.RunningJobs() {
		if part := job.Run.Part(node); part != nil && part.State == PartRunning {
			return true
		}
		if job.Farm != nil && job.Farm.Hand(node) != nil && len(job.Farm.Hand(node).Held) > 0 {
			return true
		}
	}
	return false
}
