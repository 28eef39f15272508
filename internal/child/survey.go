package child

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// chaseLimit bounds the pursuit of processes that multiply and cannot be
// signalled, such as another user's.
const chaseLimit = 2 * time.Second

// member is a process that comes from a job.
type member struct {
	procStat
	owner *process // nil for a stray
	// pinned is set for a child of the supervisor, whose pid is safe while mu is
	// held.
	pinned bool
	// anchor is set if the parent is in another group of the same session. When
	// a group loses its last anchor, the kernel continues its stopped members.
	anchor bool
}

// surveyLocked lists every process of every job, parents before their children.
// If /proc cannot be read it lists only the job processes, and reports false.
func (s *Supervisor) surveyLocked() (members []member, complete bool) {
	s.scans++
	table, err := scanProcesses()
	if err != nil {
		for pid, p := range s.children {
			if !p.helper {
				st := procStat{instance: instance{pid: pid}, group: pid, session: pid}
				members = append(members, member{procStat: st, owner: p, pinned: true})
			}
		}
		return members, false
	}
	seen := make(map[instance]*process)
	for _, root := range table.children[os.Getpid()] {
		owner, ofJob := s.traceLocked(root.pid)
		if !ofJob {
			continue
		}
		for _, st := range table.subtree(root) {
			parent := table.byPID[st.parent]
			members = append(members, member{
				procStat: st,
				owner:    owner,
				pinned:   st.pid == root.pid,
				anchor:   parent.session == st.session && parent.group != st.group,
			})
			if owner != nil && st.pid != root.pid {
				seen[st.instance] = owner
			}
		}
	}
	s.orphans.seen = seen
	return members, true
}

// chaseLocked passes the wanted members to act, and repeats with those that have
// appeared or changed group meanwhile, until there are none. It reports whether
// it saw them all.
func (s *Supervisor) chaseLocked(wanted func(member) bool, act func([]member)) bool {
	groups := make(map[instance]int)
	for start := time.Now(); ; {
		members, complete := s.surveyLocked()
		var fresh []member
		for _, m := range members {
			if wanted(m) && groups[m.instance] != m.group {
				groups[m.instance] = m.group
				fresh = append(fresh, m)
			}
		}
		act(fresh)
		if len(fresh) == 0 || !complete {
			return complete
		}
		if time.Since(start) > chaseLimit {
			return false
		}
	}
}

// groupSignal sends one signal to process groups, once to each. Unlike a signal
// to a process, one to a group also reaches a child that is half forked. A group
// lies within a session, so a member's group holds nothing from another job.
type groupSignal struct {
	sig  syscall.Signal
	sent map[int]bool
}

func newGroupSignal(sig syscall.Signal) groupSignal {
	return groupSignal{sig: sig, sent: make(map[int]bool)}
}

// send signals the group that m is in now. The number from the survey may have
// been reused; that of a group with a member cannot be.
func (g groupSignal) send(m member) {
	var group int
	if m.pinned {
		group, _ = unix.Getpgid(m.pid)
	} else if st, ok := m.current(); ok {
		group = st.group
	}
	// To kill, 0 means our own group and -1 every process.
	if group > 1 && !g.sent[group] {
		g.sent[group] = true
		_ = unix.Kill(-group, g.sig)
	}
}
