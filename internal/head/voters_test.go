package head

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/membership"
	"github.com/muster-hpc/muster/proc"
)

func TestEachSpareGetsATurnToCatchUp(t *testing.T) {
	var l laggards
	var standbys, tried []proc.MemberID
	var waits []time.Duration
	for now, since := time.Unix(0, 0), time.Unix(0, 0); len(tried) < 3 && now.Unix() < 100; {
		roster := membership.Roster{
			Head: "a", Voters: []proc.MemberID{"a", "b", "dead"}, Standbys: standbys,
			Up: []proc.MemberID{"a", "b", "x", "y"}, Suspect: []proc.MemberID{"dead"},
		}
		l.setAside(&roster)
		switch change := roster.Next(); {
		case change.Action == membership.Enlist:
			standbys = append(standbys, change.Member)
		case change.Action != membership.Promote:
			t.Fatalf("after trying %v, got %+v", tried, change)
		case l.await(change.Member, now):
			tried, waits, since = append(tried, change.Member), append(waits, now.Sub(since)), now
		default:
			now = now.Add(time.Second)
		}
	}
	if !slices.Equal(tried, []proc.MemberID{"x", "y", "x"}) || !slices.Equal(waits, []time.Duration{catchUpTime, 2 * catchUpTime, 4 * catchUpTime}) {
		t.Errorf("tried %v, for %v", tried, waits)
	}
}
