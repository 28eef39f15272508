package fsm

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

func TestUploadOutlastsASnapshot(t *testing.T) {
	value := make([]byte, 5*ChunkSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // cannot fail
	command, chunks := Encode(&Put{Target: Target{Key: "k"}, Value: proc.ValueOf(value)}, 1)
	state := New()
	for i, commands := range [][]Command{chunks[:3], append(chunks[3:], command)} {
		var snapshot bytes.Buffer
		_, err := state.Apply(uint64(i+1), wire.Marshal(&Entry{Format: Format, Commands: commands}))
		if err == nil {
			err = state.Save(&snapshot)
		}
		if err == nil {
			state, err = Load(&snapshot)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if item, err := state.Get(Scope{}, "k"); !bytes.Equal(item.Value.Data, value) {
		t.Errorf("got another value, of %d bytes, and %v", len(item.Value.Data), err)
	}
}
