package child

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// sweepLimit bounds the wait for processes that do not die, such as those stuck
// on a dead file server.
const sweepLimit = 5 * time.Second

// Sweep kills every process of this user that carries the mark of one of these
// owners, and their descendants, and returns how many there were. It returns
// when none is alive, or after five seconds. Any process may call it. It spares
// the caller, and those owners' supervisors and helpers.
func Sweep(owner ...string) int {
	sw := sweeper{owners: make(map[mark]bool), victims: make(map[instance]bool)}
	for _, name := range owner {
		sw.owners[ownerMark(name)] = true
	}
	start := time.Now()
	// An empty pass can miss a process that forks and exits just then, so it
	// takes two in a row to finish.
	for empty, delay := 0, time.Millisecond; empty < 2 && time.Since(start) < sweepLimit; {
		alive, err := sw.stopAll()
		if err == nil && len(alive) == 0 {
			empty++
			continue
		}
		if err != nil && len(alive) == 0 && !outOfResources(err) {
			break
		}
		// Children first: a parent's death can continue a stopped group.
		for _, st := range slices.Backward(alive) {
			_ = st.signal(syscall.SIGKILL)
		}
		time.Sleep(delay)
		empty, delay = 0, min(2*delay, minRetry)
	}
	return len(sw.victims)
}

type sweeper struct {
	owners  map[mark]bool
	victims map[instance]bool // everything found so far
}

// stopAll stops the victims until it finds no new one, and returns those alive.
// Killing at once would lose the unmarked children that they fork meanwhile.
func (sw *sweeper) stopAll() (alive []procStat, err error) {
	for start := time.Now(); ; {
		table, err := scanProcesses()
		if err != nil {
			return alive, err
		}
		alive = sw.find(table)
		known := len(sw.victims)
		for _, st := range alive {
			if !sw.victims[st.instance] {
				sw.victims[st.instance] = true
				_ = st.signal(syscall.SIGSTOP)
			}
		}
		if len(sw.victims) == known || time.Since(start) > chaseLimit {
			return alive, nil
		}
	}
}

// find returns the live victims, parents before their children.
func (sw *sweeper) find(table processTable) []procStat {
	self := os.Getpid()
	chosen := make(map[int]bool)
	for _, st := range table.byPID {
		if st.pid == self || st.dead() || !sw.victims[st.instance] && !sw.marked(st) {
			continue
		}
		chosen[st.pid] = true
		// A supervisor killed during a fork keeps the mark and loses its thread's
		// name. Its helpers must not be taken for a job's children.
		if !dying(st) {
			for _, descendant := range table.subtree(st) {
				chosen[descendant.pid] = true
			}
		}
	}
	var found []procStat
	for pid := range chosen {
		if st := table.byPID[pid]; !chosen[st.parent] {
			found = append(found, table.subtree(st)...)
		}
	}
	return slices.DeleteFunc(found, func(st procStat) bool { return st.dead() || !chosen[st.pid] })
}

func (sw *sweeper) marked(st procStat) bool {
	owner := readMark(st.pid).owner()
	return sw.owners[owner] &&
		labelled(readStatus(st.pid), "Uid:") == strconv.Itoa(os.Getuid()) &&
		!supervises(st.pid, owner)
}

// supervises reports whether a process is the supervisor of owner.
func supervises(pid int, owner mark) bool {
	threads, _ := os.ReadDir(procPath(pid, "task"))
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		// Until exec, a child's only thread has the name of the one that forked it.
		if thread.Name() == strconv.Itoa(pid) {
			return false
		}
		name, _ := os.ReadFile(procPath(pid, "task/"+thread.Name()+"/comm"))
		return strings.TrimSpace(string(name)) == owner.threadName()
	})
}

func dying(st procStat) bool {
	if readStatus(st.pid).pending(syscall.SIGKILL) {
		return true
	}
	now, ok := st.current()
	return !ok || now.exiting
}
