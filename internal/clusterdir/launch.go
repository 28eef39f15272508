package clusterdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/proc"
)

// Each time that a cluster is brought up is a launch, with a directory of its
// own under launches/. Making that directory claims the cluster: unlike flock,
// mkdir excludes other hosts on every shared file system. A launch's head
// writes its checkpoint and heartbeat there and nowhere else.

// ErrClaimed means that another process has just begun the same launch.
var ErrClaimed = errors.New("another process is starting the cluster")

// Launch is the directory of one launch.
type Launch struct {
	Number uint64
	path   string
}

// Launch returns the launch with a number, which need not exist.
func (d Dir) Launch(number uint64) Launch {
	return Launch{number, d.Path("launches", strconv.FormatUint(number, 10))}
}

// Launches lists the launches, latest first.
func (d Dir) Launches() (launches []Launch) {
	entries, _ := os.ReadDir(d.Path("launches"))
	for _, entry := range entries {
		if number, err := strconv.ParseUint(entry.Name(), 10, 64); err == nil {
			launches = append(launches, d.Launch(number))
		}
	}
	slices.SortFunc(launches, func(a, b Launch) int { return cmp.Compare(b.Number, a.Number) })
	return launches
}

func (l Launch) file(name string) string { return filepath.Join(l.path, name) }

// Claim makes the launch this process's.
func (l Launch) Claim() error {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(l.path, 0o700); errors.Is(err, fs.ErrExist) {
		return ErrClaimed
	} else if err != nil {
		return err
	}
	return l.Starting(true)
}

type claim struct {
	Owner    child.Identity `json:"owner"`
	Starting bool           `json:"starting"`
}

// Starting records whether this process is still starting nodes. Each call is also a sign of life.
func (l Launch) Starting(starting bool) error {
	return writeJSON(l.file("claim"), claim{child.Self(), starting}, volatile)
}

// MayBeStarting reports whether more nodes may yet appear.
func (l Launch) MayBeStarting() bool {
	var c claim
	return readJSON(l.file("claim"), &c) != nil || c.Starting && (!c.Owner.Local() || c.Owner.Alive())
}

// Visible reports whether this host sees the directory in which the launch was claimed.
func (l Launch) Visible() bool {
	_, err := os.Stat(l.file("claim"))
	return err == nil
}

// LastSign returns when the launch last showed life, by its file system's clock.
func (l Launch) LastSign() (last time.Time) {
	// Opening, unlike stat, makes NFS look past its cache.
	for _, path := range append(l.files(tenurePrefix), l.path, l.file("claim"), l.file("beat")) {
		if file, err := os.Open(path); err == nil {
			if info, err := file.Stat(); err == nil && info.ModTime().After(last) {
				last = info.ModTime()
			}
			_ = file.Close()
		}
	}
	return last
}

// Beat is a head's heartbeat, and what `up` needs to know of its checkpoint.
type Beat struct {
	Epoch uint64    `json:"epoch"`
	Time  time.Time `json:"time"`
	// Voters maps the voters' node names to their members.
	Voters map[string]proc.MemberID `json:"voters"`
	// NextVpid is beyond every node that the cluster has had.
	NextVpid int `json:"next_vpid"`
	// Whole is set if the checkpoint is current and every node shares the
	// directory. If not, a later head may have gone on where it could not be seen.
	Whole bool `json:"whole"`
}

// SaveBeat replaces the heartbeat. On a full disk, one that is not whole still
// empties the last, which would vouch for a checkpoint that has fallen behind.
func (l Launch) SaveBeat(beat Beat) error {
	err := writeJSON(l.file("beat"), beat, durable)
	if err != nil && !beat.Whole {
		_ = os.WriteFile(l.file("beat"), nil, 0o600) // nothing more can be done
	}
	return err
}

// CheckpointFile returns the path of the checkpoint that the head of a term writes.
func (l Launch) CheckpointFile(term uint64) string {
	return l.file(fmt.Sprintf("checkpoint-%020d", term))
}

func (l Launch) checkpoints() []string { return l.files("checkpoint-") }

func (l Launch) files(prefix string) (paths []string) {
	entries, _ := os.ReadDir(l.path)
	for _, entry := range entries { // in order of term
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, l.file(entry.Name()))
		}
	}
	return paths
}

// LastCheckpoint returns an epoch's latest checkpoint and heartbeat, or "" if it has none.
// A launch that had a head hides those before it, which lack all that it did.
func (d Dir) LastCheckpoint(epoch uint64) (string, Beat) {
	for _, launch := range d.Launches() {
		paths := slices.DeleteFunc(launch.checkpoints(), func(path string) bool { return strings.HasSuffix(path, ".new") })
		var beat Beat
		switch err := readJSON(launch.file("beat"), &beat); {
		case errors.Is(err, fs.ErrNotExist), err == nil && beat.Epoch != epoch:
		case err != nil || len(paths) == 0:
			return "", Beat{}
		default:
			return paths[len(paths)-1], beat
		}
	}
	return "", Beat{}
}

// DropCheckpointsBefore removes those of earlier launches and terms.
func (d Dir) DropCheckpointsBefore(current Launch, term uint64) {
	for _, launch := range d.Launches() {
		for _, path := range launch.checkpoints() {
			if launch.Number < current.Number || launch == current && path < current.CheckpointFile(term) {
				_ = os.Remove(path) // else by the next head
			}
		}
	}
}
