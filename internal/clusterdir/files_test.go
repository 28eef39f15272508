package clusterdir

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestScratchIsOnlyThisUsers(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	existing := func(mode fs.FileMode, files ...string) func(string) error {
		return func(path string) error {
			err := cmp.Or(os.Mkdir(path, 0o700), os.Chmod(path, mode))
			for _, name := range files {
				err = cmp.Or(err, os.WriteFile(filepath.Join(path, name), nil, 0o600))
			}
			return err
		}
	}
	type test struct {
		prepare func(path string) error
		mode    fs.FileMode
		refusal string
	}
	tests := map[string]test{
		"new":      {func(string) error { return nil }, 0o700, ""},
		"empty":    {existing(0o777), 0o700, ""},
		"readable": {existing(0o755, "notes"), 0o755, ""},
		"writable": {existing(0o775, "notes"), 0, "others can write"},
		"link":     {func(path string) error { return os.Symlink(t.TempDir(), path) }, 0, "in the way"},
	}
	if os.Geteuid() == 0 {
		tests["foreign"] = test{func(path string) error { return cmp.Or(os.Mkdir(path, 0o700), os.Chown(path, 1, 1)) }, 0, "belongs to user 1"}
	}
	for name, test := range tests {
		if err := test.prepare(scratchPath(name)); err != nil {
			t.Fatal(err)
		}
		path, err := Scratch(name)
		if test.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("%s: got %v, want %q", name, err, test.refusal)
			}
		} else if info, statErr := os.Stat(path); cmp.Or(err, statErr) != nil || info.Mode().Perm() != test.mode {
			t.Errorf("%s: got %v and %v, want the mode %v", name, info, cmp.Or(err, statErr), test.mode)
		}
	}
}
