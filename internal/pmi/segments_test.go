package pmi

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRemoveSegments(t *testing.T) {
	// The 32-bit FNV-1a hash of "foobar" is bf9cf968.
	removed := map[string]bool{
		"mpich_shm_bf9cf968_0":  true,
		"mpich_shm_bf9cf968_12": true,
		"mpich_vci_bf9cf968_0":  true,
		"mpich_shm_bf9cf969_0":  false,
		"other_bf9cf968_0":      false,
	}
	dir := t.TempDir()
	for name := range removed {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	removeSegments(filepath.Join(dir, "missing"), "foobar")
	removeSegments(dir, "foobar")
	for name, want := range removed {
		if _, err := os.Stat(filepath.Join(dir, name)); errors.Is(err, fs.ErrNotExist) != want {
			t.Errorf("%s: got %v, want removed = %v", name, err, want)
		}
	}
}
