package fsm

import (
	"bytes"

	"github.com/tidwall/btree"
)

// stage holds one chunk of a large operation until its command arrives.
type stage struct {
	Upload uint64 `codec:"u"`
	Place  int    `codec:"p"`
	Data   []byte `codec:"d"`
}

func (op *stage) apply(s *State) Result {
	s.staged.add(stagedChunk{*op, s.Time})
	return Result{}
}

type stagedChunk struct {
	Chunk stage `codec:"c"`
	Time  int64 `codec:"t"`
}

// stagingArea maps each upload to its chunks, in order of arrival. The slices
// only grow, so forks may share them.
type stagingArea struct {
	uploads btree.Map[uint64, []stagedChunk]
}

func (a *stagingArea) add(chunk stagedChunk) {
	chunks, _ := a.uploads.Get(chunk.Chunk.Upload)
	a.uploads.Set(chunk.Chunk.Upload, append(chunks, chunk))
}

// take removes an upload and returns its body, if all n chunks are there.
func (a *stagingArea) take(upload uint64, n int) ([]byte, bool) {
	chunks, _ := a.uploads.Delete(upload)
	if n <= 0 || n > len(chunks) {
		return nil, false
	}
	ordered, missing := make([][]byte, n), n
	for _, c := range chunks {
		if place := c.Chunk.Place; place >= 0 && place < n && ordered[place] == nil {
			ordered[place] = c.Chunk.Data
			missing--
		}
	}
	return bytes.Join(ordered, nil), missing == 0
}

func (a *stagingArea) expire(before int64) {
	for _, chunks := range a.uploads.Values() {
		if last := chunks[len(chunks)-1]; last.Time < before {
			a.uploads.Delete(last.Chunk.Upload)
		}
	}
}

func (a *stagingArea) fork() stagingArea { return stagingArea{*a.uploads.Copy()} }
