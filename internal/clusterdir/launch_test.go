package clusterdir

import (
	"cmp"
	"os"
	"testing"
)

func TestLastCheckpointNeverSkipsALaunchThatHadAHead(t *testing.T) {
	dir := Dir(t.TempDir())
	first, second := dir.Launch(1), dir.Launch(2)
	expect := func(when string, err error, want string) {
		t.Helper()
		if got, beat := dir.LastCheckpoint(1); err != nil || got != want || beat.Whole != (want != "") {
			t.Errorf("%s: got %q, %+v and %v; want %q", when, got, beat, err, want)
		}
	}
	path := first.CheckpointFile(1)
	expect("at first", cmp.Or(first.Claim(), os.WriteFile(path, nil, 0o600), first.SaveBeat(Beat{Epoch: 1, Whole: true})), path)
	expect("after a launch with no head", second.Claim(), path)
	expect("after a head that wrote no checkpoint", second.SaveBeat(Beat{Epoch: 1}), "")
	expect("after its beat was emptied", os.WriteFile(second.file("beat"), nil, 0o600), "")
}
