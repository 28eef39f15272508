package disk

import (
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"testing"
)

// The null device takes writes and refuses a sync, so each one shows.
func TestTrickleSyncsAfterEachPiece(t *testing.T) {
	w, quarter := &Trickle{Writer: io.Discard, Path: os.DevNull}, make([]byte, trickleBytes/4)
	var synced []int
	for write := 1; write <= 10; write++ {
		n, err := w.Write(quarter)
		if errors.Is(err, syscall.EINVAL) {
			synced = append(synced, write)
		} else if err != nil || n != len(quarter) {
			t.Fatalf("wrote %d: %v", n, err)
		}
	}
	if !slices.Equal(synced, []int{4, 8}) {
		t.Errorf("it synced after the writes %v", synced)
	}
}
