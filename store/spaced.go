package store

import (
	"slices"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const (
	// keyStride is how many keys there are for each entry: its own, then its spacers'.
	keyStride = 8
	// spacers is how many keys bolt lets a page have before it will split it.
	spacers = 4
	// longEntry is the length from which spacers save more than they cost.
	longEntry = 2 << 10
)

// spacedBolt follows each long entry with empty ones. An append rewrites bolt's
// last page, which has up to four entries however long they are, so each would
// otherwise be written four or five times.
type spacedBolt struct{ *raftboltdb.BoltStore }

func openBolt(options raftboltdb.Options) (spacedBolt, error) {
	bolt, err := raftboltdb.New(options)
	return spacedBolt{bolt}, err
}

func (b spacedBolt) FirstIndex() (uint64, error) {
	key, err := b.BoltStore.FirstIndex()
	return key / keyStride, err
}

func (b spacedBolt) LastIndex() (uint64, error) {
	key, err := b.BoltStore.LastIndex()
	return key / keyStride, err
}

func (b spacedBolt) GetLog(index uint64, log *raft.Log) error {
	err := b.BoltStore.GetLog(index*keyStride, log)
	log.Index /= keyStride
	return err
}

func (b spacedBolt) StoreLog(log *raft.Log) error { return b.StoreLogs([]*raft.Log{log}) }

func (b spacedBolt) StoreLogs(logs []*raft.Log) error {
	spaced := make([]*raft.Log, len(logs))
	for i, log := range logs {
		spaced[i] = new(*log)
		spaced[i].Index *= keyStride
	}
	if slices.ContainsFunc(logs, func(log *raft.Log) bool { return len(log.Data) >= longEntry }) {
		for range spacers {
			spaced = append(spaced, &raft.Log{Index: spaced[len(spaced)-1].Index + 1})
		}
	}
	return b.BoltStore.StoreLogs(spaced)
}

func (b spacedBolt) DeleteRange(from, to uint64) error {
	return b.BoltStore.DeleteRange(from*keyStride, (to+1)*keyStride-1)
}
