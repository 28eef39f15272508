package clusterdir

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Register lets Known find a directory that is outside the state root.
func (d Dir) Register() {
	root, err := StateRoot()
	if err != nil || filepath.Dir(string(d)) == root {
		return
	}
	// A cluster works unlisted, as on a read-only home, so errors do not count.
	if links := filepath.Join(root, ".elsewhere"); os.MkdirAll(links, 0o700) == nil {
		_ = os.Symlink(string(d), filepath.Join(links, fmt.Sprintf("%.8x", sha256.Sum256([]byte(d)))))
	}
}

// Known lists this user's cluster directories.
func Known() (dirs []Dir, err error) {
	root, err := StateRoot()
	if err != nil {
		return nil, err
	}
	for _, parent := range []string{root, filepath.Join(root, ".elsewhere")} {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			path := filepath.Join(parent, entry.Name())
			if target, err := os.Readlink(path); err == nil && parent != root {
				path = target
			}
			if _, err := Dir(path).Secret(); err == nil {
				dirs = append(dirs, Dir(path))
			}
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs), nil
}
