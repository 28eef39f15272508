package fsm

import (
	"iter"
	"strings"

	"github.com/muster-hpc/muster/internal/fault"
)

// HistorySize bounds the recent writes kept for watches, in bytes.
const HistorySize = 64 << 20

// history holds the latest writes, with consecutive revisions and paths for
// keys. Snapshots leave it out: no operation's result depends on it.
type history struct {
	writes []Item
	size   int
}

func (h *history) add(write Item) {
	h.writes = append(h.writes, write)
	for h.size += write.Size(); h.size > HistorySize; h.writes = h.writes[1:] {
		h.size -= h.writes[0].Size()
		h.writes[0] = Item{}
	}
}

// since returns the writes after a revision.
func (d *dstore) since(after uint64) ([]Item, error) {
	writes, behind := d.history.writes, d.revision-min(after, d.revision)
	if behind > uint64(len(writes)) {
		return nil, fault.Compacted.Errorf("compacted: the changes after revision %d are no longer kept; the oldest kept is %d",
			after, d.revision-uint64(len(writes))+1)
	}
	return writes[len(writes)-int(behind):], nil
}

// Writes yields every write after a revision, with its key's scope. With an error it yields none.
func (s *State) Writes(after uint64) (iter.Seq2[Scope, Item], error) {
	writes, err := s.dstore.since(after)
	return func(yield func(Scope, Item) bool) {
		for _, write := range writes {
			scope := scopeOf(write.Key)
			if write.Key = write.Key[scopeSize:]; !yield(scope, write) {
				return
			}
		}
	}, err
}

// Changes returns the writes after a revision to keys with the prefix, stopping
// once they pass limit bytes, and the revision to continue after.
func (s *State) Changes(scope Scope, prefix string, after uint64, limit int) ([]Item, uint64, error) {
	writes, err := s.Writes(after)
	var changes []Item
	for owner, write := range writes {
		after = write.Revision
		if owner == scope && strings.HasPrefix(write.Key, prefix) {
			changes = append(changes, write)
			if limit -= write.Size(); limit < 0 {
				break
			}
		}
	}
	return changes, after, err
}
