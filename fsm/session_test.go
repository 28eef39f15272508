package fsm

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
)

func TestRequestsTakeEffectOnce(t *testing.T) {
	s := newScript(t)
	put := func(client, serial, floor uint64) Result {
		return s.request(Request{Client: client, Serial: serial, Floor: floor}, putting("k", "v"))
	}
	s.want("1 2 1 2 3", put(1, 1, 0).Revision, put(1, 0, 0).Revision, put(1, 1, 0).Revision, put(1, 0, 0).Revision, put(2, 0, 0).Revision)
	s.want("4 1", put(1, 2, 1).Revision, put(1, 1, 0).Revision)
	s.is(put(1, 0, 0).Err(), fault.Forgotten)
	s.want("5 1", put(1, 1<<60, 1<<60).Revision, len(s.sessions.byClient[1].Results))

	remove := func() error { return s.request(Request{Client: 3}, &Delete{Target{Key: "later"}}).Err() }
	s.is(remove(), fault.NotFound)
	s.ok(putting("later", "v"))
	s.is(remove(), fault.NotFound) // refusals are remembered too
}

func TestResultsExpireByLogTime(t *testing.T) {
	s := newScript(t)
	first := Request{Client: 1}
	s.request(first, putting("k", "v"))
	s.now += Retention - time.Second
	s.want("1", s.request(first, putting("k", "v")).Revision)
	s.now -= time.Hour // a head with a slow clock
	s.ok(putting("other", "v"))
	s.want("1h9m59s", time.Duration(s.Time))
	s.now += time.Hour + Retention + time.Minute
	for range 2 {
		s.is(s.request(first, putting("k", "v")).Err(), fault.Forgotten)
	}
	s.want("3", s.request(Request{Client: 1, Serial: 1, Seen: s.Index}, putting("k", "v")).Revision)
	s.is(s.request(first, putting("k", "v")).Err(), fault.Forgotten)
}

func TestStaging(t *testing.T) {
	value := strings.Repeat("a", ChunkSize) + strings.Repeat("b", ChunkSize)
	command, chunks := Encode(putting("k", value), 8)
	for _, c := range append(chunks, command) {
		must(0, c.Check())
	}
	t.Run("any order, with repeats", func(t *testing.T) {
		s, command := newScript(t), command
		s.commit(chunks[2], chunks[0], chunks[0], chunks[1])
		s.want("0", s.Revision())
		command.Request.Client = 1
		s.want("1 1", s.commit(command).Revision, s.commit(command).Revision)
		s.want("true 0", string(must(s.Get(Scope{}, "k")).Value.Data) == value, s.staged.uploads.Len())
	})
	t.Run("a chunk short", func(t *testing.T) {
		s := newScript(t)
		s.is(s.commit(chunks[0], chunks[0], chunks[2], command).Err(), fault.Conflict)
	})
	t.Run("abandoned", func(t *testing.T) {
		s := newScript(t)
		s.commit(chunks...)
		s.now += Retention + time.Minute
		s.is(s.commit(command).Err(), fault.Conflict)
	})
}

func TestRememberedResultsDoNotMixInASnapshot(t *testing.T) {
	s := newScript(t)
	s.request(Request{Client: 1}, putting("", "refused"))
	s.request(Request{Client: 1, Serial: 1}, putting("k", "v"))
	s.want("<nil>", must(Load(bytes.NewReader(saved(s.State)))).sessions.byClient[1].Results[1].Err())
}
