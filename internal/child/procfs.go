package child

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// instance tells a process from a later one with the same pid.
type instance struct {
	pid     int
	started uint64 // clock ticks since boot
}

// procStat is what /proc/PID/stat says about a process.
type procStat struct {
	instance
	state                  byte
	parent, group, session int
	threads                int
	blocked                Signals
	exiting                bool
	loading                bool // has no program in memory: in exec, or exiting
}

// dead is false for a process whose main thread alone has ended, although that
// one also shows as a zombie.
func (st procStat) dead() bool {
	return (st.state == 'Z' || st.state == 'X') && st.threads <= 1
}

func procPath(pid int, name string) string {
	return "/proc/" + strconv.Itoa(pid) + "/" + name
}

// readPrefix reads the start of a file in three system calls; os.Open alone
// takes more.
func readPrefix(path string, buf []byte) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	n, err := unix.Read(fd, buf)
	_ = unix.Close(fd)
	return buf[:max(n, 0)], err
}

func readStat(pid int) (procStat, error) { return readStatAt(procPath(pid, "stat"), pid) }

func readStatAt(path string, pid int) (procStat, error) {
	var buf [1024]byte
	line, err := readPrefix(path, buf[:])
	if err != nil {
		return procStat{}, err
	}
	// The command name may hold spaces and parentheses.
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	if len(fields) < 30 {
		return procStat{}, syscall.ESRCH
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(fields[i])
		return n
	}
	const flagExiting = 0x4 // PF_EXITING
	return procStat{
		instance: instance{pid: pid, started: uint64(number(19))},
		state:    fields[0][0],
		parent:   number(1),
		group:    number(2),
		session:  number(3),
		blocked:  Signals(number(29)),
		exiting:  number(6)&flagExiting != 0,
		threads:  number(17),
		loading:  fields[23] == "0",
	}, nil
}

// current returns the process's present state, or false if it has been reaped.
func (in instance) current() (procStat, bool) {
	st, err := readStat(in.pid)
	return st, err == nil && st.started == in.started
}

// signal signals the process, and never another that has taken its pid.
func (in instance) signal(sig syscall.Signal) error {
	// Opened first, the pidfd names the process that the check then sees.
	pidfd, err := unix.PidfdOpen(in.pid, 0)
	if err == nil {
		defer func() { _ = unix.Close(pidfd) }()
	}
	if _, ok := in.current(); !ok {
		return syscall.ESRCH
	}
	if err != nil { // before Linux 5.3, the check is the best there is
		return unix.Kill(in.pid, sig)
	}
	return unix.PidfdSendSignal(pidfd, sig, nil, 0)
}

// labelled returns the first word after label in a file of labelled lines.
func labelled(text []byte, label string) string {
	_, rest, _ := bytes.Cut(text, []byte("\n"+label))
	for word := range bytes.FieldsSeq(rest) {
		return string(word)
	}
	return ""
}

// procStatus is the text of /proc/PID/status; empty if it cannot be read.
type procStatus []byte

func readStatus(pid int) procStatus {
	text, _ := os.ReadFile(procPath(pid, "status"))
	return text
}

func (text procStatus) signals(label string) Signals {
	set, _ := strconv.ParseUint(labelled(text, label), 16, 64)
	return Signals(set)
}

func (text procStatus) pending(sig syscall.Signal) bool {
	return (text.signals("ShdPnd:") | text.signals("SigPnd:")).Has(sig)
}

// processTable is a reading of every process. It is not atomic: it holds every
// process that existed throughout, and perhaps not those born meanwhile.
type processTable struct {
	byPID    map[int]procStat
	children map[int][]procStat
}

func scanProcesses() (processTable, error) {
	pids, err := listPIDs()
	if err != nil {
		return processTable{}, fmt.Errorf("list processes: %w", err)
	}
	table := processTable{make(map[int]procStat, len(pids)), make(map[int][]procStat)}
	for _, pid := range pids {
		st, err := readStat(pid)
		if err == nil {
			table.byPID[pid] = st
		} else if outOfResources(err) {
			return processTable{}, fmt.Errorf("list processes: %w", err)
		}
	}
	for pid, st := range table.byPID {
		// A parent that ended during the scan has passed its children on.
		if _, known := table.byPID[st.parent]; !known && st.parent != 0 {
			if now, ok := st.current(); ok {
				st = now
				table.byPID[pid] = now
			}
		}
		table.children[st.parent] = append(table.children[st.parent], st)
	}
	return table, nil
}

func listPIDs() ([]int, error) {
	// Another namespace's pids would name the wrong processes in kill.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("/proc is not mounted for this pid namespace")
	}
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(0)
	return parsePIDs(names), err
}

func parsePIDs(words []string) []int {
	var pids []int
	for _, word := range words {
		if pid, err := strconv.Atoi(word); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// subtree returns root and its descendants, parents before their children. It
// does not enter the calling process.
func (t processTable) subtree(root procStat) []procStat {
	self := os.Getpid()
	tree := []procStat{root}
	for i := 0; i < len(tree); i++ {
		for _, st := range t.children[tree[i].pid] {
			// Start times expose a pid that was reused during the scan.
			if st.pid != self && st.pid != root.pid && st.started >= tree[i].started {
				tree = append(tree, st)
			}
		}
	}
	return tree
}

func outOfResources(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}
