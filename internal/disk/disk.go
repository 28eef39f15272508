// Package disk has the file system operations that package os lacks.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Patience is how long one write may take before its disk counts as hung.
const Patience = 10 * time.Second

// SyncDir makes the names in a directory as durable as their files' contents.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// RemoveTree is os.RemoveAll for a tree in which a job may have left read-only directories.
func RemoveTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Shared reports whether path is on a network file system: NFS, Lustre, GPFS,
// Ceph, BeeGFS or SMB.
func Shared(path string) bool {
	var stat syscall.Statfs_t
	if syscall.Statfs(path, &stat) != nil {
		return false
	}
	switch uint32(stat.Type) {
	case 0x6969, 0x0bd00bd0, 0x47504653, 0x00c36400, 0x19830326, 0xff534d42, 0xfe534d42:
		return true
	}
	return false
}

// LinkOrCopy gives a file a second name, or where the file system has no such links a synced copy.
func LinkOrCopy(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

// Try reports whether a directory, which it makes if need be, takes a durable write of some size.
func Try(dir string, size int) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, ".trial"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, size))
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(file.Name()))
}

// Watch calls hung, aside, if do takes longer than patience.
func Watch(patience time.Duration, do func() error, hung func(error)) error {
	watchdog := time.AfterFunc(patience, func() { hung(fmt.Errorf("the disk has hung for %v", patience)) })
	defer watchdog.Stop()
	return do()
}
