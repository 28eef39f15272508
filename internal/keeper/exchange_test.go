package keeper

import (
	"strconv"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/proc"
)

func TestPutsBetweenFencesAreLimited(t *testing.T) {
	var x exchange
	x.open([]proc.Rank{0})
	value := strings.Repeat("x", maxFenceSize/4-1000)
	for i := range 5 {
		err := x.put(0, strconv.Itoa(i), value)
		if _, kept := x.get(strconv.Itoa(i)); kept != (i < 4) || kept != (err == nil) || !kept && !strings.Contains(err.Error(), strconv.Itoa(maxFenceSize)) {
			t.Errorf("put %d gave %v, and is kept: %t", i, err, kept)
		}
	}
}
