package disk

import (
	"errors"
	"io"
	"os"
)

const trickleBytes = 4 << 20

// Trickle syncs a long file piece by piece as it is written. One sync of it all
// would hold up the log's on the same disk for seconds, and cost an election.
type Trickle struct {
	io.Writer
	Path     string // of the file that Writer fills
	unsynced int
}

func (t *Trickle) Write(data []byte) (int, error) {
	n, err := t.Writer.Write(data)
	if t.unsynced += n; err != nil || t.unsynced < trickleBytes {
		return n, err
	}
	t.unsynced = 0
	file, err := os.OpenFile(t.Path, os.O_WRONLY, 0)
	if err != nil {
		return n, err
	}
	return n, errors.Join(file.Sync(), file.Close())
}
