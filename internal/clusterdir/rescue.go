package clusterdir

import (
	"io"
	"strconv"
)

// RescuedFile returns the path of the snapshot that a recovery took from a surviving daemon of an epoch.
func (d Dir) RescuedFile(epoch uint64) string {
	return d.Path("rescued-" + strconv.FormatUint(epoch, 10))
}

// SaveRescued replaces that snapshot.
func (d Dir) SaveRescued(epoch uint64, save func(io.Writer) error) error {
	return replaceFile(d.RescuedFile(epoch), durable, save)
}
