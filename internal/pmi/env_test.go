package pmi

import (
	"slices"
	"testing"
)

func TestEnv(t *testing.T) {
	want := []string{"PMI_FD=3", "PMI_RANK=5", "PMI_SIZE=8", "MPI_LOCALNRANKS=4", "MPI_LOCALRANKID=1"}
	if got := Env(3, 5, 8, 1, 4); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
