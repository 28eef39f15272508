package integration

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These tests measure their own process, so they do not run beside others.

func TestMillionTasksKeepTheirRate(t *testing.T) {
	g, _ := startFakedNodes(t, 3)
	laps := runFaked(t, g, 10)
	// The best of the late laps, since others' load only ever slows one.
	if late := slices.Min(laps[5:]); late > laps[0]*5/4 {
		t.Errorf("the laps took %v", laps)
	}
}

func diskUsage(dir string) (bytes float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil { // it has been replaced meanwhile
			return nil
		}
		if info, err := entry.Info(); err == nil {
			bytes += float64(info.Size())
		}
		return nil
	})
	return bytes
}

func TestRunningAndPruningLevelsOff(t *testing.T) {
	const rounds = 50 // the log is compacted about every twelfth
	g, dir := startFakedNodes(t, 3)
	var memory, disk []float64
	for range rounds {
		runFaked(t, g, 1)
		_, err := g.Prune(t.Context(), 0)
		check(t, err)
		memory, disk = append(memory, liveHeap()), append(disk, diskUsage(string(dir)))
	}
	for what, sizes := range map[string][]float64{"memory": memory, "disk": disk} {
		if slices.Min(sizes[rounds-3:]) > 1.2*slices.Max(sizes[:rounds*2/3]) {
			t.Errorf("%s keeps growing: %.0f", what, sizes)
		}
	}
	for event, err := range g.Events(t.Context(), 0, false) { // a lost node would have joined again by now
		if check(t, err); strings.Contains(event.Message, "was lost") {
			t.Error(event.Message)
		}
	}
}
