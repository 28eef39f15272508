package fsm

import (
	"encoding/binary"
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
)

// MaxKeySize is the longest key, in bytes.
const MaxKeySize = 4096

// ScopeKind says what owns a set of keys.
type ScopeKind uint8

// The owners of keys.
const (
	ClusterScope ScopeKind = iota
	JobScope
	ProcessScope
	NodeScope
)

// Scope is a separate set of keys. The zero Scope is the cluster's.
type Scope struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	Kind ScopeKind
	ID   uint32 // the job, or the node's vpid
	Rank proc.Rank
}

const scopeSize = 9

// path orders keys by scope, then job or node, then rank, then key.
func (sc Scope) path(key string) string {
	prefix := [scopeSize]byte{byte(sc.Kind)}
	binary.BigEndian.PutUint32(prefix[1:], sc.ID)
	binary.BigEndian.PutUint32(prefix[5:], uint32(sc.Rank))
	return string(prefix[:]) + key
}

func scopeOf(path string) Scope {
	prefix := []byte(path[:scopeSize])
	return Scope{Kind: ScopeKind(prefix[0]), ID: binary.BigEndian.Uint32(prefix[1:]), Rank: proc.Rank(binary.BigEndian.Uint32(prefix[5:]))}
}

// CheckScope returns fault.NotFound unless the scope's owner exists.
func (s *State) CheckScope(sc Scope) error {
	switch sc.Kind {
	case ClusterScope:
		return nil
	case JobScope:
		_, err := s.Job(proc.JobID(sc.ID))
		return err
	case ProcessScope:
		job, err := s.Job(proc.JobID(sc.ID))
		if err != nil {
			return err
		}
		return job.CheckRank(sc.Rank)
	case NodeScope:
		if s.Node(proc.Vpid(sc.ID)) != nil {
			return nil
		}
	}
	return fault.NotFound.Errorf("no node has vpid %d", sc.ID)
}

// Item is a key with its value, or in a watch a change to one.
type Item struct {
	Key   string     `codec:"k"`
	Value proc.Value `codec:"v"`
	// Revision numbers the key's last write among all writes, from 1.
	Revision uint64 `codec:"r"`
	Deleted  bool   `codec:"x,omitempty"`
}

// Size is roughly what the item takes, in memory or encoded.
func (i *Item) Size() int { return len(i.Key) + len(i.Value.Data) + 96 }

type stored struct {
	value    proc.Value
	revision uint64
}

type dstore struct {
	keys     btree.Map[string, stored]
	revision uint64
	size     int // of the keys and values
	history  history
}

func (d *dstore) fork() dstore {
	return dstore{keys: *d.keys.Copy(), revision: d.revision, size: d.size}
}

func (d *dstore) put(path string, value proc.Value) {
	d.revision++
	next := stored{value, d.revision}
	if last, ok := d.keys.Set(path, next); ok {
		d.size -= last.size(path)
	}
	d.size += next.size(path)
	d.history.add(Item{Key: path, Value: value, Revision: d.revision})
}

func (d *dstore) remove(path string) {
	d.revision++
	if last, ok := d.keys.Delete(path); ok {
		d.size -= last.size(path)
	}
	d.history.add(Item{Key: path, Revision: d.revision, Deleted: true})
}

// Revision returns the number of the last write to any key.
func (s *State) Revision() uint64 { return s.dstore.revision }

// Get returns a key's item. Values never change, so the caller may keep it.
func (s *State) Get(scope Scope, key string) (Item, error) {
	found, ok := s.dstore.keys.Get(scope.path(key))
	if ok {
		return Item{Key: key, Value: found.value, Revision: found.revision}, nil
	}
	if err := s.CheckScope(scope); err != nil {
		return Item{}, err
	}
	return Item{}, fault.NotFound.Errorf("key %q not found", key)
}

// List yields in order the items whose keys have the prefix and are not before from.
func (s *State) List(scope Scope, prefix, from string) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		within := scope.path(prefix)
		s.dstore.keys.Ascend(scope.path(max(prefix, from)), func(path string, found stored) bool {
			return strings.HasPrefix(path, within) &&
				yield(Item{Key: path[scopeSize:], Value: found.value, Revision: found.revision})
		})
	}
}

// Target is the key that a write is for.
type Target struct {
	Scope Scope  `codec:"s"`
	Key   string `codec:"k"`
	// IfRevision, if set, must be the key's revision; 0 if it does not exist.
	IfRevision *uint64 `codec:"if,omitempty"`
}

// Check refuses a key that can never be stored.
func (t *Target) Check() error {
	if t.Key == "" || len(t.Key) > MaxKeySize {
		return fault.Invalid.Errorf("a key must have 1 to %d bytes, not %d", MaxKeySize, len(t.Key))
	}
	return nil
}

func (t *Target) admit(s *State) error {
	if err := t.Check(); err != nil {
		return err
	}
	if err := s.CheckScope(t.Scope); err != nil || t.IfRevision == nil {
		return err
	}
	switch found, ok := s.dstore.keys.Get(t.Scope.path(t.Key)); {
	case found.revision == *t.IfRevision:
		return nil
	case !ok:
		return fault.Conflict.Errorf("key %q does not exist, so it is not at revision %d", t.Key, *t.IfRevision)
	default:
		return fault.Conflict.Errorf("key %q is at revision %d, not %d", t.Key, found.revision, *t.IfRevision)
	}
}

// Put writes a key.
type Put struct {
	Target
	Value proc.Value `codec:"v"`
}

func (op *Put) apply(s *State) Result {
	if err := op.Value.Validate(); err != nil {
		return refuse(fault.Invalid, "%v", err)
	}
	if err := op.admit(s); err != nil {
		return refuseWith(err)
	}
	path := op.Scope.path(op.Key)
	if err := s.dstore.checkRoom(path, stored{value: op.Value}); err != nil {
		return refuseWith(err)
	}
	s.dstore.put(path, op.Value)
	return Result{Revision: s.dstore.revision}
}

// Delete removes a key that exists.
type Delete struct{ Target }

func (op *Delete) apply(s *State) Result {
	if err := op.admit(s); err != nil {
		return refuseWith(err)
	}
	if _, err := s.Get(op.Scope, op.Key); err != nil {
		return refuseWith(err)
	}
	s.dstore.remove(op.Scope.path(op.Key))
	return Result{Revision: s.dstore.revision}
}
