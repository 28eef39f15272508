package daemon

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/transport"
)

func TestCallsOnAnOustedVoterEnd(t *testing.T) {
	const never = 2 * clusterdir.OustFor
	for name, test := range map[string]struct {
		begin, heal time.Duration // since the recovery; the address is silent until it heals
		answer      error
		end, slack  time.Duration
	}{
		"told":                   {answer: transport.ErrEarlierEpoch, slack: time.Second},
		"told soon":              {heal: time.Minute, answer: transport.ErrEarlierEpoch, end: time.Minute, slack: oustOften},
		"told after a long cut":  {heal: 24 * time.Hour, answer: transport.ErrEarlierEpoch, end: 24 * time.Hour, slack: oustSeldom},
		"now of this epoch":      {slack: time.Second},
		"refused":                {answer: syscall.ECONNREFUSED, end: oustClosely, slack: oustOften},
		"refused to a late head": {begin: time.Hour, answer: syscall.ECONNREFUSED, end: time.Hour, slack: time.Second},
		"silent":                 {heal: never, end: clusterdir.OustFor, slack: oustSeldom},
		"silent to a late head":  {begin: clusterdir.OustFor, heal: never, end: clusterdir.OustFor, slack: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), never)
				defer cancel()
				recovered, calls := time.Now().Add(-test.begin), 0
				oust(ctx, recovered, func() error {
					if calls++; time.Since(recovered) < test.heal {
						return context.DeadlineExceeded
					}
					return test.answer
				})
				end := time.Since(recovered)
				if end < test.end || end > test.end+test.slack || calls > 200+int(end/oustSeldom) {
					t.Errorf("%d calls ended after %v, want %v", calls, end, test.end)
				}
			})
		})
	}
}
