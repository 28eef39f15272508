package proc

import (
	"path/filepath"
	"strconv"
)

// Scratch returns a rank's own temporary directory, given its job's.
func Scratch(ofJob string, rank Rank) string {
	return filepath.Join(ofJob, "rank"+strconv.Itoa(int(rank)))
}
