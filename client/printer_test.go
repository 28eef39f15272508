package client

import (
	"strings"
	"sync"
	"testing"

	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

func TestOnlyAnOverlongLineIsNotKeptWhole(t *testing.T) {
	var out strings.Builder
	p := newPrinter(Streams{Stdout: &out, turn: new(sync.Mutex)}, 1, false)
	longest := strings.Repeat("x", maxLine)
	for i, step := range []struct {
		rank         proc.Rank
		adds, prints string
	}{
		{0, longest, ""},
		{1, "one\ntw", "one\n"},
		{0, "\n" + longest, longest + "\n"},
		{0, "y", longest + "y"},
		{0, "z", "z"},
		{1, "o", ""},
		{0, "end\nnext", "end\n"},
		{0, " line", ""},
		{1, "\n", "two\n"},
		{0, "\n", "next line\n"},
	} {
		out.Reset()
		if err := p.add(step.rank, spool.Stdout, []byte(step.adds)); err != nil || out.String() != step.prints {
			t.Fatalf("step %d printed %d bytes, %.20q, want %d, %.20q: %v", i, out.Len(), out.String(), len(step.prints), step.prints, err)
		}
	}
}
