package fsm

import (
	"bytes"
	"errors"
	"io"

	"github.com/muster-hpc/muster/internal/wire"
)

// These read nothing but the format, since a newer one may have changed all the rest.

// CheckEntry returns ErrNewerFormat for a log entry that only a later version can read.
func CheckEntry(data []byte) error {
	var entry struct {
		Format int `codec:"f"`
	}
	if wire.Unmarshal(data, &entry) == nil && entry.Format > Format {
		return NewerFormat(entry.Format)
	}
	return nil
}

// CheckSnapshot is CheckEntry for a snapshot.
func CheckSnapshot(r io.Reader) error {
	if _, err := readSection(r, new(bytes.Buffer)); errors.Is(err, ErrNewerFormat) {
		return err
	}
	return nil
}

func checkFront(section []byte) error {
	var first struct {
		Front struct {
			Format int `codec:"format"`
		} `codec:"front"`
	}
	if wire.Unmarshal(section, &first) == nil && first.Front.Format > Format {
		return NewerFormat(first.Front.Format)
	}
	return nil
}
