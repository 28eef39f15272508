package clusterdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/child"
)

// Tenure is the file by which a head holds the right to answer for the cluster.
// Were a new epoch to begin while that right lasts, it would lack what the head
// goes on to acknowledge.
//
// The head touches the file and then looks for the mark that stops its launch;
// a successor makes the mark and then looks at the file. One of them is bound
// to see the other.
type Tenure struct {
	dir    Dir
	launch uint64
	path   string
}

type tenant struct {
	Head child.Identity `json:"head"`
	// Lease is how long the right lasts from a renewal.
	Lease time.Duration `json:"lease_ns"`
}

const tenurePrefix = "head-"

// Tenure returns the tenure of a term's head, which need not exist.
func (d Dir) Tenure(launch, term uint64) Tenure {
	return Tenure{d, launch, d.Launch(launch).file(fmt.Sprintf("%s%020d", tenurePrefix, term))}
}

// Tenures lists those that have not been ended.
func (d Dir) Tenures() (tenures []Tenure) {
	for _, launch := range d.Launches() {
		for _, path := range launch.files(tenurePrefix) {
			tenures = append(tenures, Tenure{d, launch.Number, path})
		}
	}
	return tenures
}

// Renew reports whether the right holds for another lease, counted from before
// the call. It needs no free space.
func (t Tenure) Renew(lease time.Duration) (bool, error) {
	err := unix.Utimes(t.path, nil) // by the file system's clock
	if errors.Is(err, fs.ErrNotExist) {
		err = t.begin(lease)
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", t.path, err)
	}
	stopped, err := t.dir.readStopped()
	return err == nil && stopped < t.launch, err
}

func (t Tenure) begin(lease time.Duration) error {
	if _, err := os.Stat(filepath.Dir(t.path)); errors.Is(err, fs.ErrNotExist) {
		return nil // the directory was deleted, so nothing can resume from it
	}
	if writeJSON(t.path, tenant{child.Self(), lease}, volatile) == nil {
		return nil
	}
	return os.WriteFile(t.path, nil, 0o600)
}

// Outstanding returns how long the head may still answer once its launch has
// been marked as stopped: 0 if it has ended its tenure or is provably dead.
func (t Tenure) Outstanding(usual time.Duration) time.Duration {
	holder := tenant{Lease: usual}
	if err := readJSON(t.path, &holder); errors.Is(err, fs.ErrNotExist) || holder.Head.Local() && !holder.Head.Alive() {
		return 0
	}
	return holder.Lease
}

// End gives up the right.
func (t Tenure) End() { _ = os.Remove(t.path) } // a leftover only makes a successor wait

// EndEarlier ends the tenures of earlier heads, which can commit nothing now.
func (t Tenure) EndEarlier() {
	for _, other := range t.dir.Tenures() {
		if other.launch < t.launch || other.launch == t.launch && other.path < t.path {
			other.End()
		}
	}
}
