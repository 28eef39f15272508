package clusterdir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/notify"
)

// durability says whether a file must survive a power cut.
type durability bool

const (
	durable  durability = true
	volatile durability = false
)

// writeFile replaces a file in one step, with mode 0600.
func writeFile(path string, data []byte, how durability) error {
	return replaceFile(path, how, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func replaceFile(path string, how durability, write func(io.Writer) error) error {
	parent := filepath.Dir(path)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(parent, ".new-*")
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil && how == durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	if how == durable {
		return disk.SyncDir(parent)
	}
	return nil
}

// makePrivate makes a directory in which only this user can put files. One
// that already holds something keeps its mode, since others may be reading it;
// what Muster adds there is closed to them.
func makePrivate(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d, not to you", path, owner)
	}
	if info.Mode().Perm() == 0o700 {
		return nil
	}
	if entries, err := os.ReadDir(path); err == nil && len(entries) == 0 {
		return os.Chmod(path, 0o700)
	}
	if info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("others can write to %s; use a new directory, or chmod go-w this one", path)
	}
	return nil
}

// ErrLocked means that another process holds the lock.
var ErrLocked = errors.New("in use by another process")

// lock takes a lock of the given kind, which lasts until the file is closed.
func lock(path string, kind int, wait time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	for backoff := (notify.Backoff{Max: 20 * time.Millisecond}); ; {
		err := syscall.Flock(int(file.Fd()), kind|syscall.LOCK_NB)
		if err == nil || errors.Is(err, syscall.ENOSYS) { // Lustre may be mounted without locks
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if backoff.Pause(ctx, nil) {
				continue
			}
			err = ErrLocked
		}
		return nil, errors.Join(fmt.Errorf("%s: %w", filepath.Dir(path), err), file.Close())
	}
}

// Scratch returns a directory on this host for what must not be shared, or
// need not last. It is the same for the same name, and only this user's.
func Scratch(name string) (string, error) {
	path := scratchPath(name)
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is in the way: it is not a directory", path)
	}
	return path, makePrivate(path)
}

// RemoveScratch removes a scratch directory and all in it.
func RemoveScratch(name string) error { return disk.RemoveTree(scratchPath(name)) }

func scratchPath(name string) string { return filepath.Join(os.TempDir(), "muster-"+name) }
