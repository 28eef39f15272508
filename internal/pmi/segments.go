package pmi

import (
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"strings"
)

// RemoveSegments removes the shared memory that MPICH 5 names after kvsName and
// leaves behind when it is killed. Call it once the job's ranks on this host
// have ended. It reads one directory and ignores failures: a leftover wastes
// memory but harms no other job.
func RemoveSegments(kvsName string) { removeSegments("/dev/shm", kvsName) }

func removeSegments(dir, kvsName string) {
	entries, _ := os.ReadDir(dir)
	if len(entries) == 0 {
		return
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(kvsName)) // a hash never fails
	// MPICH's number for the node follows the prefix.
	main := fmt.Sprintf("mpich_shm_%x_", hash.Sum32())
	channels := fmt.Sprintf("mpich_vci_%x_", hash.Sum32())
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, main) || strings.HasPrefix(name, channels) {
			_ = os.Remove(filepath.Join(dir, name))
		}
	}
}
