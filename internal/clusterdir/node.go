package clusterdir

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/proc"
)

// CheckName refuses a node name that cannot be a file's.
func CheckName(name string) error {
	odd := func(r rune) bool { return r == '/' || r == ',' || unicode.IsSpace(r) || unicode.IsControl(r) }
	if name == "" || len(name) > 200 || name[0] == '.' || strings.ContainsFunc(name, odd) {
		return fmt.Errorf("%q cannot name a node: use up to 200 characters, with no slash, comma, space or leading dot", name)
	}
	return nil
}

// Node is the path of a node's data directory.
type Node string

// Node returns the named node's data directory.
func (d Dir) Node(name string) Node { return Node(d.Path("nodes", name)) }

func (n Node) path(name string) string { return filepath.Join(string(n), name) }

// Lock makes the directory if need be and claims it for a keeper. It waits a
// moment, as one that was just killed may not have let go.
func (n Node) Lock() (*os.File, error) {
	if err := os.MkdirAll(string(n), 0o700); err != nil {
		return nil, err
	}
	return lock(n.path("lock"), syscall.LOCK_EX, 500*time.Millisecond)
}

// Spool returns the directory of the jobs' output.
func (n Node) Spool() string { return n.path("spool") }

// LogFile returns the file to which a daemon in the background logs.
func (n Node) LogFile() string { return n.path("daemon.log") }

type identity struct {
	// Format is that of the whole data directory, with its output.
	Format int           `json:"format"`
	Member proc.MemberID `json:"member"`
	Epoch  uint64        `json:"epoch"`
	// Logged is set once the member has a Raft log. If that is then missing the
	// member has forgotten its votes, and must not return under the same ID.
	Logged bool `json:"logged"`
	// Former lists its earlier members in the epoch, whose logs a recovery may still use.
	Former []proc.MemberID `json:"former,omitempty"`
}

// Member returns the node's identity in an epoch, creating it if need be. The
// log of an earlier epoch is history that was abandoned, and is removed.
func (n Node) Member(epoch uint64) (proc.MemberID, error) {
	id, err := n.identity(epoch)
	return id.Member, err
}

func (n Node) identity(epoch uint64) (id identity, err error) {
	err = readJSON(n.path("identity.json"), &id)
	_, garbled := errors.AsType[*json.SyntaxError](err)
	switch {
	case id.Format > Format:
		err = checkFormat(string(n), id.Format)
	case errors.Is(err, fs.ErrNotExist), garbled: // a new member can do no harm
		return n.renew(identity{Epoch: epoch})
	case err == nil && id.Epoch < epoch:
		if err := n.RemoveLog(); err != nil {
			return id, err
		}
		return n.renew(identity{Epoch: epoch})
	case err == nil && id.Epoch > epoch:
		err = fmt.Errorf("%s is from epoch %d of the cluster, but the cluster directory is from epoch %d", n, id.Epoch, epoch)
	}
	return id, err
}

func (n Node) renew(last identity) (identity, error) {
	id := identity{Format: Format, Member: proc.MemberID(strings.ToLower(rand.Text()[:16])), Epoch: last.Epoch, Former: last.Former}
	if last.Logged {
		id.Former = append(id.Former, last.Member)
	}
	return id, writeJSON(n.path("identity.json"), id, durable)
}

// Renew makes the node a new member. The old one's log stays where it is, unused.
func (n Node) Renew(epoch uint64) error {
	id, err := n.identity(epoch)
	if err == nil {
		_, err = n.renew(id)
	}
	return err
}

// RemoveLog removes the node's Raft logs, from this host's scratch too.
func (n Node) RemoveLog() error {
	var id identity
	if err := readJSON(n.path("identity.json"), &id); err != nil {
		return nil // it has never been a member
	}
	var errs []error
	for _, member := range append(id.Former, id.Member) {
		errs = append(errs, os.RemoveAll(n.path(logName(member))), RemoveScratch(logName(member)))
	}
	return errors.Join(errs...)
}

// DropOldLog removes the log of a node that has not been back since an earlier epoch.
func (n Node) DropOldLog(epoch uint64) {
	var id identity
	if readJSON(n.path("identity.json"), &id) == nil && id.Epoch < epoch {
		_ = n.RemoveLog() // it only takes space
	}
}

func logName(member proc.MemberID) string { return "raft-" + string(member) }

// OpenLog returns the node's identity and the directory for that member's Raft
// log. A member whose log has gone, as exists tells, is renewed first.
func (n Node) OpenLog(epoch uint64, exists func(dir string) bool) (proc.MemberID, string, error) {
	id, err := n.identity(epoch)
	if err != nil {
		return "", "", err
	}
	dir, err := n.logDir(id.Member)
	if err == nil && !id.Logged { // a log that was only begun holds no vote, and may not open
		err = os.RemoveAll(dir)
	} else if err == nil && !exists(dir) {
		if id, err = n.renew(id); err == nil {
			dir, err = n.logDir(id.Member)
		}
	}
	return id.Member, dir, err
}

// logDir avoids network file systems, where bolt's locks and mmap are not safe.
func (n Node) logDir(member proc.MemberID) (string, error) {
	name := logName(member)
	if disk.Shared(string(n)) {
		return Scratch(name)
	}
	return n.path(name), nil
}

// FindLogs returns the directories of the node's Raft logs of an epoch that this host has. It changes nothing.
func (n Node) FindLogs(epoch uint64, exists func(dir string) bool) (dirs []string) {
	var id identity
	if readJSON(n.path("identity.json"), &id) != nil || id.Epoch != epoch {
		return nil
	}
	for _, member := range append(id.Former, id.Member) {
		for _, dir := range []string{n.path(logName(member)), scratchPath(logName(member))} {
			if info, err := os.Lstat(dir); err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() && exists(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

// NoteLog records that the member has a Raft log, before it may vote.
func (n Node) NoteLog(epoch uint64) error {
	id, err := n.identity(epoch)
	if err != nil || id.Logged {
		return err
	}
	id.Logged = true
	return writeJSON(n.path("identity.json"), id, durable)
}
