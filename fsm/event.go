package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/proc"
)

// MaxEvents is how many events the state keeps.
const MaxEvents = 10000

// EventKind is what an event is about. The names are stored, and shown to users.
type EventKind string

// The kinds of event.
const (
	ElectionEvent EventKind = "election"
	VotersEvent   EventKind = "voters"
	NodeEvent     EventKind = "node"
	JobEvent      EventKind = "job"
	RequeueEvent  EventKind = "requeue"
	ClusterEvent  EventKind = "cluster"
)

// Event is a line of the cluster's history.
type Event struct {
	ID      uint64     `codec:"id"` // from 1, without gaps
	Time    int64      `codec:"time"`
	Kind    EventKind  `codec:"kind"`
	Node    string     `codec:"node"`
	Job     proc.JobID `codec:"job"`
	Message string     `codec:"message"`
}

// record only appends and trims, so a fork may share the events.
func (s *State) record(kind EventKind, node string, job proc.JobID, format string, args ...any) {
	s.LastEvent++
	s.events = append(s.events[max(len(s.events)+1-MaxEvents, 0):],
		Event{s.LastEvent, s.Time, kind, node, job, fmt.Sprintf("%.500s", fmt.Sprintf(format, args...))})
}

// Events returns the events that are kept from after an id. The caller must not change them.
func (s *State) Events(after uint64) []Event {
	return s.events[len(s.events)-int(min(s.LastEvent-min(after, s.LastEvent), uint64(len(s.events)))):]
}

// nameOf names a member, which the first head is before its node has joined.
func (s *State) nameOf(member proc.MemberID) string {
	if node := s.Member(member); node != nil {
		return node.Name
	}
	return ""
}

func (s *State) recordElection() {
	s.Elections++
	name := s.nameOf(s.Head)
	s.record(ElectionEvent, name, 0, "%s is head for term %d", cmp.Or(name, "the founder"), s.Term)
}

func (s *State) recordVoters() {
	names := make([]string, len(s.Voters))
	for i, voter := range s.Voters {
		names[i] = cmp.Or(s.nameOf(voter), "one that is gone")
	}
	s.record(VotersEvent, "", 0, "the voters are %s", strings.Join(names, ", "))
}

// recordJobs tells of the jobs that the last operation moved to another phase.
func (s *State) recordJobs() {
	// A job is also filed when it is copied after a fork, which replicas do at different times.
	slices.SortFunc(s.jobs.filed, func(a, b *Job) int { return cmp.Compare(a.ID, b.ID) })
	for _, job := range s.jobs.filed {
		phase := job.Phase()
		if job.ID >= FirstTaskRun || job.Recorded != nil && *job.Recorded == *phase {
			continue
		}
		switch {
		case job.Recorded == nil:
			s.record(JobEvent, "", job.ID, "job %d was submitted", job.ID)
		case job.State == Pending && job.Farm == nil:
			s.record(RequeueEvent, "", job.ID, "job %d starts again, because %s", job.ID, job.Earlier[len(job.Earlier)-1].Reason)
		case job.State == Pending:
			s.record(RequeueEvent, "", job.ID, "job %d was retried", job.ID)
		}
		if job.Recorded = phase; job.State != Pending {
			s.record(JobEvent, "", job.ID, "%s", strings.TrimSuffix(fmt.Sprintf("job %d %v: %s", job.ID, job.State, job.Outcome.Reason), ": "))
		}
	}
	s.jobs.filed = s.jobs.filed[:0]
}
