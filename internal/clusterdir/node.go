package clusterdir

import (
	"crypto/rand"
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
	Member proc.MemberID `json:"member"`
	// Logged is set once the member has a Raft log. If that is then missing the
	// member has forgotten its votes, and must not return under the same ID.
	Logged bool `json:"logged"`
}

// Member returns the node's identity, creating it with the directory.
func (n Node) Member() (proc.MemberID, error) {
	id, err := n.identity()
	return id.Member, err
}

func (n Node) identity() (id identity, err error) {
	if err = readJSON(n.path("identity.json"), &id); errors.Is(err, fs.ErrNotExist) {
		return n.renew()
	}
	return id, err
}

func (n Node) renew() (identity, error) {
	id := identity{Member: proc.MemberID(strings.ToLower(rand.Text()[:16]))}
	return id, writeJSON(n.path("identity.json"), id, durable)
}

// Renew makes the node a new member. The old one's log stays where it is, unused.
func (n Node) Renew() error {
	_, err := n.renew()
	return err
}

// OpenLog returns the node's identity and the directory for that member's Raft
// log. A member whose log has gone, as exists tells, is renewed first.
func (n Node) OpenLog(exists func(dir string) bool) (proc.MemberID, string, error) {
	id, err := n.identity()
	if err != nil {
		return "", "", err
	}
	dir, err := n.logDir(id.Member)
	if err == nil && id.Logged && !exists(dir) {
		if id, err = n.renew(); err == nil {
			dir, err = n.logDir(id.Member)
		}
	}
	return id.Member, dir, err
}

// logDir avoids network file systems, where bolt's locks and mmap are not safe.
func (n Node) logDir(member proc.MemberID) (string, error) {
	name := "raft-" + string(member)
	if disk.Shared(string(n)) {
		return Scratch(name)
	}
	return n.path(name), nil
}

// NoteLog records that the member has a Raft log, before it may vote.
func (n Node) NoteLog() error {
	id, err := n.identity()
	if err != nil || id.Logged {
		return err
	}
	id.Logged = true
	return writeJSON(n.path("identity.json"), id, durable)
}
