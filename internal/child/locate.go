package child

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Getenv returns the value that the process would see.
func (s Spec) Getenv(name string) string {
	value, _ := lookupEnv(s.Env, name)
	return value
}

// Locate returns the file that a command would run in the process's
// environment and directory, or "" if there is none.
func (s Spec) Locate(command string) string {
	s.Argv = []string{command}
	for _, path := range candidates(s) {
		if s.Dir != "" && !filepath.IsAbs(path) {
			path = s.Dir + "/" + path
		}
		var info unix.Stat_t
		if unix.Stat(path, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFREG && unix.Access(path, unix.X_OK) == nil {
			return path
		}
	}
	return ""
}
