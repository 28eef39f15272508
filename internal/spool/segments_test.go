package spool

import (
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/fsm"
)

func buffered(t *testing.T, dir Dir, pieces ...string) *Buffer {
	b := &Buffer{Dir: dir}
	t.Cleanup(b.Close)
	for _, piece := range pieces {
		b.Add([]byte(piece))
	}
	return b
}

func TestFailedAppendsLeaveNothingBehind(t *testing.T) {
	dir, long := Dir(t.TempDir()), strings.Repeat("x", spillSize)
	w := NewSegmentWriter(dir, 1)
	defer w.Close()
	var last fsm.Extent
	for range 3 {
		unreadable := buffered(t, dir, "lost", long)
		unreadable.Close()
		if _, err := w.Append(unreadable, buffered(t, dir)); err == nil {
			t.Fatal("half of an output was stored")
		}
		var err error
		if last, err = w.Append(buffered(t, dir, "a", long, "b"), buffered(t, dir, "c")); err != nil {
			t.Fatal(err)
		}
	}
	data, _ := os.ReadFile(dir.SegmentFile(last.Segment))
	if files := dir.Files(); len(files) != 1 || string(data) != strings.Repeat("a"+long+"bc", 3) || last.Offset+last.Size() != int64(len(data)) {
		t.Errorf("got the files %v, and %+v in one of %d bytes", files, last, len(data))
	}
}
