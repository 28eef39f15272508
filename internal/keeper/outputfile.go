package keeper

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/disk"
)

// outputFile is where a task's stdout goes if the user asked for a file. The
// keeper does the writing, so that a full disk fails a task that would not notice.
type outputFile struct {
	path, dir string
	file      *os.File
	err       error
}

func (o *outputFile) open() (err error) {
	if !filepath.IsAbs(o.path) {
		o.path = filepath.Join(o.dir, o.path)
	}
	if err := os.MkdirAll(filepath.Dir(o.path), 0o777); err != nil {
		return err
	}
	// A new file, so that an earlier attempt on a cut-off node writes to none.
	if info, err := os.Lstat(o.path); err == nil && info.Mode().IsRegular() {
		_ = os.Remove(o.path)
	}
	o.file, err = os.Create(o.path)
	return err
}

func (o *outputFile) add(data []byte) {
	if o.err == nil {
		_, o.err = o.file.Write(data)
	}
}

func (o *outputFile) close() error {
	if o.file == nil {
		return nil
	}
	if info, err := o.file.Stat(); o.err == nil && err == nil && info.Mode().IsRegular() {
		o.err = cmp.Or(o.file.Sync(), disk.SyncDir(filepath.Dir(o.path)))
	}
	return cmp.Or(o.err, o.file.Close())
}
