package fsm

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

func (s *script) list(scope Scope, prefix, from string) (items []string) {
	for item := range s.List(scope, prefix, from) {
		items = append(items, fmt.Sprintf("%s=%s", item.Key, item.Value.Data))
	}
	return items
}

func TestValuesKeepTheirType(t *testing.T) {
	s := newScript(t)
	for _, c := range []struct {
		value proc.Value
		want  string
	}{
		{proc.ValueOf("text"), "string text"},
		{proc.ValueOf(""), "string "},
		{proc.Value{Type: proc.TypeBytes}, "bytes "},
		{proc.ValueOf(true), "bool true"},
		{proc.ValueOf(int8(-128)), "int8 -128"},
		{proc.ValueOf(uint64(math.MaxUint64)), "uint64 18446744073709551615"},
		{proc.ValueOf(float32(0.5)), "float32 0.5"},
	} {
		s.ok(&Put{Target{Key: "k"}, c.value})
		got := must(s.Get(Scope{}, "k")).Value
		s.want(c.want, got.Type, string(got.Text()))
	}
	s.refused(fault.Invalid, &Put{Target{Key: "k"}, proc.Value{Type: proc.TypeInt32, Data: []byte{1}}})
	s.refused(fault.Invalid, putting("", "v"))
	s.refused(fault.Invalid, putting(strings.Repeat("k", MaxKeySize+1), "v"))
}

func TestScopesAreSeparate(t *testing.T) {
	s := newScript(t, "a", "b")
	s.start(0, 0, 1)
	scopes := []Scope{{}, {Kind: JobScope, ID: 1}, {Kind: ProcessScope, ID: 1}, {Kind: ProcessScope, ID: 1, Rank: 1}, {Kind: NodeScope}, {Kind: NodeScope, ID: 1}}
	for i, scope := range scopes {
		s.ok(&Put{Target{Scope: scope, Key: "k"}, proc.ValueOf(fmt.Sprint(i))})
	}
	for i, scope := range scopes {
		s.want(fmt.Sprintf("[k=%d]", i), s.list(scope, "", ""))
	}
	for _, scope := range []Scope{{Kind: JobScope, ID: 2}, {Kind: ProcessScope, ID: 1, Rank: 2}, {Kind: NodeScope, ID: 2}} {
		s.refused(fault.NotFound, &Put{Target{Scope: scope, Key: "k"}, proc.ValueOf("v")})
	}
}

func TestListing(t *testing.T) {
	s := newScript(t)
	for i, key := range []string{"b/2", "a", "b/1", "c", "b"} {
		s.ok(putting(key, fmt.Sprint(i)))
	}
	s.want("[b/1=2 b/2=0]", s.list(Scope{}, "b/", ""))
	s.want("[b/2=0]", s.list(Scope{}, "b", "b/2"))
	s.want("[]", s.list(Scope{}, "b", "c"))
}

func TestCompareAndSet(t *testing.T) {
	s := newScript(t)
	at := func(revision uint64) Target { return Target{Key: "k", IfRevision: &revision} }
	s.refused(fault.Conflict, &Put{at(1), proc.ValueOf("v")})
	s.want("1", s.ok(&Put{at(0), proc.ValueOf("v")}).Revision)
	s.refused(fault.Conflict, &Put{at(0), proc.ValueOf("w")})
	s.ok(putting("other", "v"))
	s.want("3", s.ok(&Put{at(1), proc.ValueOf("w")}).Revision)
	s.refused(fault.Conflict, &Delete{at(1)})
	s.want("4", s.ok(&Delete{at(3)}).Revision)
	s.refused(fault.NotFound, &Delete{Target{Key: "k"}})
	s.want("5 0", s.ok(&Put{at(0), proc.ValueOf("v")}).Revision, s.Changed)
}

func TestChanges(t *testing.T) {
	s := newScript(t, "a")
	s.ok(putting("w/1", "a"))
	s.ok(putting("w/1", "b"))
	s.ok(&Put{Target{Scope: Scope{Kind: NodeScope}, Key: "w/1"}, proc.ValueOf("c")})
	s.ok(&Delete{Target{Key: "w/1"}})
	s.ok(putting("other", "d"))
	changes := func(after uint64, limit int) (text string) {
		items, next, err := s.Changes(Scope{}, "w/", after, limit)
		for _, item := range items {
			text += fmt.Sprintf("%d:%s=%s,%v ", item.Revision, item.Key, item.Value.Data, item.Deleted)
		}
		return text + fmt.Sprint(next, err)
	}
	s.want("1:w/1=a,false 2:w/1=b,false 4:w/1=,true 5 <nil>", changes(0, 1000))
	s.want("2:w/1=b,false 2 <nil>", changes(1, 0))
	s.want("5 <nil>", changes(4, 1000))
	s.want("9 <nil>", changes(9, 1000)) // the watcher comes from a daemon that is ahead
}

func TestWatchOlderThanTheHistoryIsCompacted(t *testing.T) {
	state, large := New(), proc.Value{Data: make([]byte, HistorySize/4)}
	for range 5 {
		state.dstore.put(Scope{}.path("k"), large)
	}
	s := script{t: t}
	_, _, err := state.Changes(Scope{}, "", 1, 0)
	s.is(err, fault.Compacted)
	_, next, err := state.Changes(Scope{}, "", 2, 0)
	s.want("3 <nil>", next, err)
	_, _, err = state.Fork().Changes(Scope{}, "", 4, 0) // a snapshot has no history
	s.is(err, fault.Compacted)
}
