package child

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// orphanage is what the supervisor knows for finding and tracing the children
// that it has adopted.
type orphanage struct {
	list int // descriptor of the adopting thread's "children" file, or -1

	owners   map[int]*process      // orphans already traced, until they are reaped
	seen     map[instance]*process // descendants at the last survey, who may be orphaned next
	sessions map[int]*process      // the job process that founded each session
	foreign  map[int]bool          // sessions that are older than any job
}

func openOrphanage() (orphanage, error) {
	table, err := scanProcesses()
	if err != nil {
		return orphanage{}, err
	}
	o := orphanage{
		list:     openOrphanList(),
		owners:   make(map[int]*process),
		sessions: make(map[int]*process),
		foreign:  make(map[int]bool),
	}
	// A shell that ends in exec may hand down children, such as a tee.
	for _, st := range table.subtree(table.byPID[os.Getpid()]) {
		o.foreign[st.session] = true
	}
	return o, nil
}

// openOrphanList returns -1 where orphans can only be found by a scan. Since
// Linux 3.19 they go to a subreaper's first live thread, which in Go is always
// the main one. Some kernels are built without the file.
func openOrphanList() int {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	if major < 3 || major == 3 && minor < 19 {
		return -1
	}
	fd, err := unix.Open("/proc/self/task/"+strconv.Itoa(os.Getpid())+"/children", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	return fd
}

// listOrphansLocked returns the adopted children, zombies included.
//
// The kernel's list can skip an entry when an earlier one is removed during the
// read. But only reaping removes one, and mu excludes that. An orphan that forks
// and exits meanwhile stays listed as a zombie, and so stands in for its child.
func (s *Supervisor) listOrphansLocked() ([]int, error) {
	if s.orphans.list < 0 {
		return s.scanOrphansLocked()
	}
	var text []byte
	var buf [4096]byte
	for {
		n, err := unix.Pread(s.orphans.list, buf[:], int64(len(text)))
		if n <= 0 {
			return parsePIDs(strings.Fields(string(text))), err
		}
		text = append(text, buf[:n]...)
	}
}

func (s *Supervisor) scanOrphansLocked() ([]int, error) {
	s.scans++
	table, err := scanProcesses()
	var orphans []int
	for _, st := range table.children[os.Getpid()] {
		if s.children[st.pid] == nil {
			orphans = append(orphans, st.pid)
		}
	}
	return orphans, err
}

// traceLocked finds the job process that a child of the supervisor belongs to.
// For a stray, whose origin is lost, it returns nil and true; for what is known
// not to come from a job, nil and false.
func (s *Supervisor) traceLocked(pid int) (owner *process, ofJob bool) {
	if p := s.children[pid]; p != nil {
		if p.helper {
			return nil, false
		}
		return p, true
	}
	o := &s.orphans
	if p := o.owners[pid]; p != nil && !isClosed(p.gone) {
		return p, true
	}
	owner = s.jobs[readMark(pid)]
	if owner == nil && len(o.seen) > 0 {
		if st, err := readStat(pid); err == nil {
			owner = o.seen[st.instance]
		}
	}
	session, err := unix.Getsid(pid)
	if owner == nil || isClosed(owner.gone) {
		owner = o.sessions[session]
	}
	if owner == nil {
		return nil, err == nil && !o.foreign[session]
	}
	o.owners[pid] = owner
	return owner, true
}
