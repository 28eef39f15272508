package spool

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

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
	if files := dir.Files(); len(files) != 1 || contents(last.Segment, data) != strings.Repeat("a"+long+"bc", 3) || last.End() != int64(len(data)) {
		t.Errorf("got the files %v, and %+v in one of %d bytes", files, last, len(data))
	}
}

// contents returns the output in the sound frames with which a segment begins.
func contents(id fsm.SegmentID, stored []byte) string {
	return string(bytes.Join(slices.Collect(Unframe(Sound(id, 0, stored))), nil))
}

func store(t *testing.T, stdout, stderr string) (fsm.Extent, []byte) {
	dir := Dir(t.TempDir())
	w := NewSegmentWriter(dir, 1)
	defer w.Close()
	extent, err := w.Append(buffered(t, dir, stdout), buffered(t, dir, stderr))
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := os.ReadFile(dir.SegmentFile(extent.Segment))
	return extent, stored
}

func TestFramesAreWhereTheExtentSays(t *testing.T) {
	const full = fsm.FrameSize - fsm.FrameHeader
	for _, size := range []int{0, 1, full - 1, full, full + 1, 2 * full, spillSize + 1, 3 * writeSize} {
		stdout := strings.Repeat("0123456", size)[:size]
		e, stored := store(t, stdout, "err")
		stderr := Sound(e.Segment, fsm.Framed(e.Stdout), stored[fsm.Framed(e.Stdout):])
		if e.End() != int64(len(stored)) || contents(e.Segment, stored) != stdout+"err" || len(stderr) != fsm.FrameHeader+len("err") {
			t.Errorf("%d bytes were stored as %d, at %+v", size, len(stored), e)
		}
	}
}

func TestOnlySoundFramesPass(t *testing.T) {
	e, stored := store(t, "out", "err")
	for bit := range 8 * len(stored) {
		want := ""
		if bit/8 >= len(stored)/2 {
			want = "out"
		}
		flipped := bytes.Clone(stored)
		flipped[bit/8] ^= 1 << (bit % 8)
		if got, cut := contents(e.Segment, flipped), contents(e.Segment, stored[:bit/8]); got != want || cut != want {
			t.Errorf("got %q with bit %d flipped, and %q if cut there; want %q", got, bit, cut, want)
		}
	}
	for name, passed := range map[string][]byte{
		"zeroes":                 Sound(0, 0, make([]byte, 64)),
		"a frame that has moved": Sound(e.Segment, 0, stored[len(stored)/2:]),
		"the next segment":       Sound(e.Segment+1, 0, stored),
		"another hand's segment": Sound((e.Segment.Hand() + 1).FirstSegment(), 0, stored),
	} {
		if len(passed) > 0 {
			t.Errorf("%s passed", name)
		}
	}
}

func TestMendingKeepsEveryFrameThatEitherCopyHas(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		copies := [2]Dir{Dir(t.TempDir()), Dir(t.TempDir())}
		id := fsm.HandID(1).FirstSegment()
		var whole bytes.Buffer
		var frames [][2]int
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 30, fsm.FrameSize - fsm.FrameHeader}), 1, 6).Draw(r, "sizes") {
			start := whole.Len()
			f := framer{to: &whole, id: id, offset: int64(start)}
			if err := cmp.Or(f.add(strings.NewReader(strings.Repeat("x", size)), int64(size)), f.flush()); err != nil {
				r.Fatal(err)
			}
			frames = append(frames, [2]int{start, whole.Len()})
		}
		sound := map[[2]int]bool{}
		for _, dir := range copies {
			stored := bytes.Clone(whole.Bytes())
			for _, frame := range frames {
				if at := rapid.SampledFrom([]int{-1, 0, 3, fsm.FrameHeader}).Draw(r, "damage"); at < 0 {
					sound[frame] = true
				} else {
					stored[frame[0]+at] ^= 0x10
				}
			}
			if _, err := dir.Store(id, 0, stored, false); err != nil {
				r.Fatal(err)
			}
		}
		if err := copies[0].Mend(id, copies[1]); err != nil {
			r.Fatal(err)
		}
		mended, _ := os.ReadFile(copies[0].SegmentFile(id))
		for frame := range sound {
			if !bytes.Equal(mended[frame[0]:frame[1]], whole.Bytes()[frame[0]:frame[1]]) {
				r.Fatalf("the frame at %v is not mended", frame)
			}
		}
	})
}
