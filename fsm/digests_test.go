package fsm

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-hpc/muster/proc"
)

func TestDigestIndexAgreesWithASearch(t *testing.T) {
	// So few digests repeat, share slots, and run past the last one.
	digest := rapid.Custom(func(t *rapid.T) [16]byte {
		return [16]byte{0: rapid.ByteRange(253, 255).Draw(t, "slot"), 15: rapid.ByteRange(0, 5).Draw(t, "rest")}
	})
	rapid.Check(t, func(t *rapid.T) {
		digests := rapid.SliceOf(digest).Draw(t, "digests")
		class := make([]proc.Rank, len(digests))
		x := indexDigests(digests, class)
		for _, sought := range slices.Concat(digests, rapid.SliceOf(digest).Draw(t, "others")) {
			first := slices.Index(digests, sought)
			if task, ok := x.find(sought); ok != (first >= 0) || ok && (digests[task] != sought || int(class[task]) != first) {
				t.Fatalf("found %d, %v among the classes %v; the first is %d", task, ok, class, first)
			}
		}
	})
}
