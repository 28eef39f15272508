package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// script applies operations to a state, an entry each. When its test ends, it
// checks forks and snapshots at every entry of the log that the test made.
type script struct {
	*State
	t       rapid.TB
	now     time.Duration
	log     [][]byte
	forks   []*State // before each entry
	saves   [][]byte // likewise
	results []string
}

// newScript starts with the named nodes. The keeper of each is number 1.
func newScript(t *testing.T, nodes ...string) *script {
	s := &script{State: New(), t: t, now: time.Hour}
	t.Cleanup(s.checkReplay)
	for _, name := range nodes {
		s.ok(joining(name, proc.MemberID(name), 1))
	}
	return s
}

func joining(name string, member proc.MemberID, keeper uint64) *Join {
	return &Join{Info: NodeInfo{Name: name, Member: member, Keeper: keeper, Slots: 4}}
}

func saved(s *State) []byte {
	var snapshot bytes.Buffer
	must(0, s.Save(&snapshot))
	return snapshot.Bytes()
}

func (s *script) commit(commands ...Command) Result {
	data := wire.Marshal(&Entry{Format: Format, Time: int64(s.now), Commands: commands})
	s.log, s.forks, s.saves = append(s.log, data), append(s.forks, s.Fork()), append(s.saves, saved(s.State))
	results := must(s.Apply(uint64(len(s.log)), data))
	s.results = append(s.results, string(wire.Marshal(results)))
	return results[len(results)-1]
}

func (s *script) checkReplay() {
	final := saved(s.State)
	for from, snapshot := range s.saves {
		if !bytes.Equal(saved(s.forks[from]), snapshot) {
			s.t.Fatalf("the fork at entry %d was changed by later entries", from)
		}
		state := must(Load(bytes.NewReader(snapshot)))
		for i := from; i < len(s.log); i++ {
			if string(wire.Marshal(must(state.Apply(uint64(i+1), s.log[i])))) != s.results[i] {
				s.t.Fatalf("after a snapshot at entry %d, entry %d has other results", from, i+1)
			}
		}
		if !bytes.Equal(saved(state), final) {
			s.t.Fatalf("a snapshot at entry %d, then the rest of the log, gives another state", from)
		}
	}
}

func (s *script) request(r Request, op Op) Result {
	command, chunks := Encode(op, 1)
	command.Request = r
	return s.commit(append(chunks, command)...)
}

func (s *script) ok(op Op) Result {
	s.t.Helper()
	result := s.request(Request{}, op)
	if err := result.Err(); err != nil {
		s.t.Fatalf("%T: %v", op, err)
	}
	return result
}

// refused also checks that the operation changed nothing.
func (s *script) refused(code fault.Code, op Op) {
	s.t.Helper()
	before := s.Fork()
	s.is(s.request(Request{}, op).Err(), code)
	before.Index, before.Time = s.Index, s.Time
	if !bytes.Equal(saved(before), saved(s.State)) {
		s.t.Errorf("%T was refused, but changed the state", op)
	}
}

func (s *script) is(err error, code fault.Code) {
	s.t.Helper()
	if !errors.Is(err, code) {
		s.t.Errorf("got %v, want %q", err, code)
	}
}

// want compares got, as Println would print it, with a literal.
func (s *script) want(literal string, got ...any) {
	s.t.Helper()
	if text := fmt.Sprintln(got...); text != literal+"\n" {
		s.t.Errorf("\n got %swant %s", text, literal)
	}
}

func putting(key, value string) *Put { return &Put{Target{Key: key}, proc.ValueOf(value)} }

// start runs a new job with a rank on each of the given nodes.
func (s *script) start(restarts int, nodes ...proc.Vpid) proc.JobID {
	s.t.Helper()
	id := s.ok(&Submit{Spec{Apps: []App{{Argv: []string{"a.out"}, Ranks: len(nodes)}}, Restarts: restarts}}).Job
	s.ok(&Start{Job: id, Map: proc.NewMap(nodes), Term: s.Term})
	return id
}

// tell reports news of the job's current attempt.
func (s *script) tell(node proc.Vpid, job proc.JobID, news ...News) {
	s.t.Helper()
	for i := range news {
		news[i].Run = RunID{job, must(s.Job(job)).Attempt()}
	}
	s.ok(&Report{From: s.Node(node).ID(), First: s.Node(node).Reported, News: news})
}

func exit(rank proc.Rank, code uint8) News { return News{Exited: &Exited{Rank: rank, Code: code}} }
func finished() News                       { return News{Finished: &Finished{}} }

func (s *script) outcome(id proc.JobID) string {
	job := must(s.Job(id))
	return fmt.Sprintf("%v %d %q", job.State, job.Outcome.Status, job.Outcome.Reason)
}
