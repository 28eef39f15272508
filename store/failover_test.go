package store

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// countBids counts the requests for votes that TimeoutNow causes.
func (c *cluster) countBids() *atomic.Int32 {
	var bids atomic.Int32
	for _, id := range c.ids {
		c.store(id).raft.Load().RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
			if request, ok := o.Data.(raft.RequestVoteRequest); ok && request.LeadershipTransfer {
				bids.Add(1)
			}
			return false
		}))
	}
	return &bids
}

func (c *cluster) setTimers(timeout time.Duration, ids ...proc.MemberID) {
	for _, id := range ids {
		r := c.store(id).raft.Load()
		config := r.ReloadableConfig()
		config.HeartbeatTimeout, config.ElectionTimeout = timeout, timeout
		must(0, r.ReloadConfig(config))
	}
}

func TestDeadHeadIsReplacedWithoutTimers(t *testing.T) {
	for name, restart := range map[string]bool{"connection refused": false, "new process": true} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, 0, 0)
			head, bids := c.head(), c.countBids()
			survivors := c.except(head)
			c.want("k", "", survivors...)
			c.setTimers(time.Hour, survivors...)
			if restart {
				c.isolate(head)
			}
			c.stop(head)
			if restart {
				c.start(head)
				c.heal()
			}
			c.eventually("a voter stands for election", func() bool { return bids.Load() > 0 })
			c.setTimers(heartbeatTimeout, survivors...)
			c.put(survivors[0], "k", "v")
		})
	}
}

func TestLivingHeadIsLeftToTheTimers(t *testing.T) {
	c := newCluster(t, 3, 0, 0)
	bids := c.countBids()
	for range 3 {
		c.isolate(c.head())
		c.heal()
		c.put(c.ids[1], "k", "v")
		c.want("k", "v", c.ids...)
	}
	head := c.head()
	c.isolate(head)
	c.reset()
	c.office(head)
	if bids.Load() > 0 {
		t.Error("a reset or an unreachable host was taken for the head's death")
	}
}

func TestWhoMayNotStand(t *testing.T) {
	c := newCluster(t, 3, 1, 0)
	o := c.office()
	voters := c.except(o.store.self, c.ids[3])
	c.want("k", "", c.ids...)
	c.setTimers(time.Hour, voters...)
	voted, next := c.store(voters[0]).raft.Load(), c.store(voters[1]).raft.Load()
	voted.disk.votedIn.Store(o.Term + 1)
	var unfit atomic.Bool
	next.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, asked := o.Data.(raft.RequestVoteRequest); asked {
			unfit.Store(true)
		}
		return false
	}))
	c.stop(o.store.self)
	c.eventually("the second voter stands", func() bool { return next.disk.votedIn.Load() > o.Term })
	if unfit.Load() {
		t.Error("a standby stood for election, or a voter that had voted since")
	}
}

func TestAVoterWaitsForAnEarlierOnesSlowBid(t *testing.T) {
	const (
		term, ownLog = 7, 100
		late, never  = 4*campaignStagger + time.Millisecond/2, time.Hour
		longest      = campaignStagger + slowBid
	)
	for name, test := range map[string]struct {
		earlier        []proc.MemberID
		bid, won, want time.Duration
	}{
		"nobody is earlier":        {nil, never, never, 0},
		"they are dead":            {[]proc.MemberID{"dead", "dead"}, never, never, 2 * campaignStagger},
		"it is frozen":             {[]proc.MemberID{"frozen"}, never, never, longest},
		"it never bids":            {[]proc.MemberID{"fit"}, never, never, longest},
		"it bids, and may win":     {[]proc.MemberID{"fit"}, late, never, longest},
		"it wins":                  {[]proc.MemberID{"fit"}, late, late, late},
		"it bids with a short log": {[]proc.MemberID{"behind"}, late, never, late},
		"one of several may win":   {[]proc.MemberID{"fit", "behind", "dead"}, late, never, 3*campaignStagger + slowBid},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), test.won)
				defer cancel()
				own := func() progress {
					if time.Since(began) >= test.bid {
						return progress{term + 1, ownLog}
					}
					return progress{term, ownLog}
				}
				awaitTurn(ctx, test.earlier, term, own, func(ctx context.Context, voter proc.MemberID) (progress, error) {
					switch voter {
					case "fit":
						return progress{term, ownLog}, nil
					case "behind":
						return progress{term, ownLog - 1}, nil
					case "frozen":
						<-ctx.Done()
					}
					return progress{}, transport.ErrGone
				})
				if waited := time.Since(began); waited < test.want || waited > test.want+time.Millisecond {
					t.Errorf("it waited %v, want %v", waited, test.want)
				}
			})
		})
	}
}
