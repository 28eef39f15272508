package fsm

import (
	"maps"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
)

// Retention is how long, in log time, an idle client's results are remembered.
const Retention = 10 * time.Minute

// Request identifies a command, so that sending it again is harmless.
type Request struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Client uint64 // random; 0 for none
	Serial uint64
	// Floor says that the client will never ask again for a lower serial.
	Floor uint64
	// Seen is a log index from before the command was first sent.
	Seen uint64
}

type session struct {
	Floor     uint64             `codec:"f"`
	Results   map[uint64]*Result `codec:"r"` // pointers: see package wire
	LastIndex uint64             `codec:"i"`
	LastTime  int64              `codec:"t"`
	// Horizon is the table's forgotten index when the session began. The client
	// may have had an earlier session, whose results went no further than this.
	Horizon uint64 `codec:"h"`
}

type sessionTable struct {
	byClient  map[uint64]*session
	forgotten uint64 // no expired session had a command after this index
}

// once executes a request unless it has been, or may have been, executed before.
func (t *sessionTable) once(r Request, index uint64, now int64, execute func() Result) Result {
	if r.Client == 0 {
		return execute()
	}
	s := t.byClient[r.Client]
	if s == nil {
		s = &session{Results: map[uint64]*Result{}, Horizon: t.forgotten}
		t.add(r.Client, s)
	}
	s.LastIndex, s.LastTime = index, now
	s.raiseFloor(r.Floor)
	if result, ok := s.Results[r.Serial]; ok {
		return *result
	}
	if r.Serial < s.Floor || r.Seen < s.Horizon {
		return refuse(fault.Forgotten, "outcome unknown: the request is older than the results that the cluster remembers")
	}
	result := execute()
	s.Results[r.Serial] = &result
	return result
}

func (t *sessionTable) add(client uint64, s *session) {
	if t.byClient == nil {
		t.byClient = map[uint64]*session{}
	}
	t.byClient[client] = s
}

func (s *session) raiseFloor(floor uint64) {
	if floor > s.Floor+uint64(len(s.Results)) {
		maps.DeleteFunc(s.Results, func(serial uint64, _ *Result) bool { return serial < floor })
		s.Floor = floor
	}
	for ; s.Floor < floor; s.Floor++ {
		delete(s.Results, s.Floor)
	}
}

func (t *sessionTable) expire(before int64) {
	for client, s := range t.byClient { // the outcome is the same in any order
		if s.LastTime < before {
			t.forgotten = max(t.forgotten, s.LastIndex)
			delete(t.byClient, client)
		}
	}
}

func (t *sessionTable) fork() sessionTable {
	fork := sessionTable{forgotten: t.forgotten}
	for client, s := range t.byClient {
		copied := *s
		copied.Results = maps.Clone(s.Results)
		fork.add(client, &copied)
	}
	return fork
}
