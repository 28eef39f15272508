package store

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func TestLongEntriesAreWrittenOnce(t *testing.T) {
	const entries, size = 20, 200 << 10
	bolt := must(openBolt(raftboltdb.Options{Path: filepath.Join(t.TempDir(), logFile), NoSync: true}))
	defer bolt.Close()
	for index := uint64(1); index <= entries; index++ {
		must(0, bolt.StoreLog(&raft.Log{Index: index, Data: make([]byte, size)}))
	}
	if stats := bolt.Stats(); stats.TxStats.GetPageAlloc() > entries*size*5/4 {
		t.Errorf("wrote %d bytes for %d", stats.TxStats.GetPageAlloc(), entries*size)
	}

	must(0, errors.Join(bolt.DeleteRange(1, 3), bolt.DeleteRange(entries-1, entries)))
	if first, last := must(bolt.FirstIndex()), must(bolt.LastIndex()); first != 4 || last != entries-2 {
		t.Errorf("the log runs from %d to %d, want from 4 to %d", first, last, entries-2)
	}
	for index := uint64(3); index < entries; index++ {
		var log raft.Log
		err := bolt.GetLog(index, &log)
		if kept := index >= 4 && index <= entries-2; kept != (err == nil && log.Index == index && len(log.Data) == size) {
			t.Errorf("entry %d: got index %d, %d bytes and %v", index, log.Index, len(log.Data), err)
		}
	}
}
