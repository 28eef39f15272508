package fsm

import (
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

// Changes returns the writes after a revision to keys with the prefix, stopping
// once they pass limit bytes, and the revision to continue after.
func (s *State) Changes(scope Scope, prefix string, after uint64, limit int) ([]Item, uint64, error) {
	if after >= s.dstore.revision {
		return nil, after, nil
	}
	writes := s.dstore.history.writes
	behind := s.dstore.revision - after
	if behind > uint64(len(writes)) {
		return nil, after, fault.Compacted.Errorf("compacted: the changes after revision %d are no longer kept; the oldest kept is %d",
			after, s.dstore.revision-uint64(len(writes))+1)
	}
	within := scope.path(prefix)
	var changes []Item
	for _, write := range writes[len(writes)-int(behind):] {
		after = write.Revision
		if strings.HasPrefix(write.Key, within) {
			write.Key = write.Key[scopeSize:]
			changes = append(changes, write)
			if limit -= write.Size(); limit < 0 {
				break
			}
		}
	}
	return changes, after, nil
}
