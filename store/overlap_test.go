package store

import (
	"context"
	"fmt"
	"testing"

	"github.com/hashicorp/raft"
)

type stalledLog struct {
	raft.LogStore
	stall context.Context
}

func (l stalledLog) StoreLogs(logs []*raft.Log) error {
	<-l.stall.Done()
	return l.LogStore.StoreLogs(logs)
}

func TestNothingCommitsBeforeTheHeadHasSyncedIt(t *testing.T) {
	for _, voters := range []int{1, 3} {
		t.Run(fmt.Sprint(voters, " voters"), func(t *testing.T) {
			c := newCluster(t, voters, 1, 0)
			o := c.office()
			head := o.store.self
			c.put(head, "k", "before")
			stall, release := context.WithCancel(c.ctx)
			defer release()
			o.raft.log.LogStore = stalledLog{o.raft.disk, stall}
			index := o.raft.LastIndex() + 1

			if _, err := o.store.Propose(c.soon(), putOp("k", "after")); err == nil && o.ctx.Err() == nil {
				t.Fatal("acknowledged with the head's disk stalled")
			}
			if voters > 1 {
				follower := c.store(c.except(head)[0]).raft.Load()
				c.eventually("a follower has synced the entry meanwhile", func() bool { return follower.LastIndex() >= index })
			}
			if o.store.AwaitIndex(c.soon(), index) == nil && o.ctx.Err() == nil {
				t.Fatal("committed with the head's disk stalled")
			}
			release()
			c.arrives("k", "after", c.ids...)
		})
	}
}
