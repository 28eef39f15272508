package store

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/fsm"
)

func reopen(dir string) (*logStore, error) {
	return openLogStore(dir, hclog.NewNullLogger(), func(error) {})
}

// Entries of few sizes make a new frame end where a disowned one begins.
func TestLogHoldsWhatWasStoredAndNotDeleted(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		dir, want, term := t.TempDir(), map[uint64]*raft.Log{}, uint64(0)
		disk := must(reopen(dir))
		defer func() { must(0, errors.Join(disk.Close(), os.RemoveAll(dir))) }()
		var first, last uint64
		cut := func(from, to uint64) {
			must(0, disk.DeleteRange(from, to))
			maps.DeleteFunc(want, func(index uint64, _ *raft.Log) bool { return index >= from && index <= to })
		}
		r.Repeat(map[string]func(*rapid.T){
			"store": func(r *rapid.T) {
				index := last + rapid.SampledFrom([]uint64{1, 1, 1, 1, 3}).Draw(r, "step") // a snapshot leaves a hole
				var logs []*raft.Log
				for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 9, 9, 9, tailSize / 3}), 1, 4).Draw(r, "sizes") {
					term++
					want[index] = &raft.Log{Index: index, Term: term, Data: bytes.Repeat([]byte{byte(term)}, size)}
					logs, index = append(logs, want[index]), index+1
				}
				must(0, disk.StoreLogs(logs))
			},
			"compact":  func(r *rapid.T) { cut(first, rapid.Uint64Range(first, last).Draw(r, "to")) },
			"overrule": func(r *rapid.T) { cut(rapid.Uint64Range(first, last).Draw(r, "from"), last) },
			"restart": func(*rapid.T) {
				must(0, disk.Close())
				disk = must(reopen(dir))
			},
			"": func(r *rapid.T) {
				first, last = 0, 0
				if indexes := slices.Sorted(maps.Keys(want)); len(indexes) > 0 {
					first, last = indexes[0], indexes[len(indexes)-1]
				}
				if from, to := must(disk.FirstIndex()), must(disk.LastIndex()); from != first || to != last {
					r.Fatalf("the log runs from %d to %d, want from %d to %d", from, to, first, last)
				}
				for index := range last + 3 {
					var got raft.Log
					err := disk.GetLog(index, &got)
					if log := want[index]; log == nil && !errors.Is(err, raft.ErrLogNotFound) || log != nil && (got.Term != log.Term || !bytes.Equal(got.Data, log.Data)) {
						r.Fatalf("entry %d has term %d, with %v", index, got.Term, err)
					}
				}
			},
		})
	})
}

func TestTailAfterAPowerCut(t *testing.T) {
	needle := []byte("needle")
	tear := func(tail []byte) []byte { return bytes.Replace(tail, needle, make([]byte, len(needle)), 1) }
	unsealLast := func(tail []byte) []byte { return append(seal(fsm.Format, 1), tail[sealSize:]...) }
	for name, test := range map[string]struct {
		found func(tail []byte) []byte
		moved bool   // the entries had gone on to bolt
		last  uint64 // 0 for damage
	}{
		"a torn append":            {found: func(tail []byte) []byte { return tear(unsealLast(tail)) }, last: 1},
		"a seal that lags":         {found: unsealLast, last: 2},
		"a salt that lags":         {found: slices.Clone[[]byte], moved: true, last: 2},
		"torn under the old salt":  {found: tear, moved: true, last: 2},
		"a synced entry is harmed": {found: tear},
		"no tail is left":          {found: func([]byte) []byte { return nil }},
	} {
		dir := t.TempDir()
		disk, path := must(reopen(dir)), filepath.Join(dir, tailFile)
		must(0, errors.Join(disk.StoreLog(&raft.Log{Index: 1}), disk.StoreLog(&raft.Log{Index: 2, Data: needle})))
		tail := must(os.ReadFile(path))
		if test.moved {
			must(0, disk.moveToBolt())
		}
		must(0, errors.Join(disk.Close(), os.WriteFile(path, test.found(tail), 0o600)))
		disk, err := reopen(dir)
		if (test.last == 0) != errors.Is(err, ErrDamaged) {
			t.Fatalf("%s: got %v", name, err)
		} else if test.last == 0 {
			continue
		}
		if last := must(disk.LastIndex()); last != test.last {
			t.Errorf("%s: the log ends at %d, want %d", name, last, test.last)
		}
		must(0, disk.Close())
	}
}
