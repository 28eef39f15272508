package child

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A mark says which job process a process descends from. It is carried in the
// soft RLIMIT_LOCKS, which the kernel has ignored since 2.4.25 and which
// survives fork, exec, setsid and a cleared environment.
//
// From the top, its bits are 01, 38 of the owner's hash, and 24 of a serial
// number. The first two keep it apart from "unlimited" and from any real limit.
type mark uint64

const (
	serialMask  mark = 1<<24 - 1
	largestMark      = math.MaxInt64

	// markVariable carries the mark where the hard limit is too low to.
	markVariable = "MUSTER_PROCESS_MARK"
)

// ownerMark returns the part that all of an owner's marks share.
func ownerMark(owner string) mark {
	sum := sha256.Sum256([]byte(owner))
	return mark(1<<62 | binary.BigEndian.Uint64(sum[:])>>2).owner()
}

func (m mark) owner() mark { return m &^ serialMask }

// threadName is the name of the thread that forks this owner's processes. Limits
// are shared by all threads, so a supervisor carries a mark during each fork;
// this name, which no child keeps, is how Sweep knows to spare it.
func (m mark) threadName() string {
	return fmt.Sprintf("fork-%010x", uint64(m/(serialMask+1)))
}

// readMark returns the mark of a process. For an unmarked one it returns a
// value that matches no owner.
func readMark(pid int) mark {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	switch {
	case errors.Is(err, unix.EPERM): // it has changed its group, or is setuid
		text, _ := os.ReadFile(procPath(pid, "limits"))
		soft, _ := strconv.ParseUint(labelled(text, "Max file locks"), 10, 64)
		return mark(soft)
	case err != nil:
		return 0
	case limit.Max < largestMark:
		return readEnvironmentMark(pid)
	}
	return mark(limit.Cur)
}

func readEnvironmentMark(pid int) mark {
	// During exec the environment reads as empty, and a new orphan is often there.
	for range 3 {
		text, err := os.ReadFile(procPath(pid, "environ"))
		if err != nil || len(text) > 0 {
			value, _ := lookupEnv(strings.Split(string(text), "\x00"), markVariable)
			m, _ := strconv.ParseUint(value, 16, 64)
			return mark(m)
		}
		awaitExec(pid)
	}
	return 0
}

// awaitExec waits a short while for an exec in progress to finish.
func awaitExec(pid int) {
	for range 20 {
		if st, err := readStat(pid); err != nil || st.exiting || !st.loading {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// withMark returns a copy of env that holds m, or no mark if m is 0.
func withMark(env []string, m mark) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, markVariable+"=")
	})
	if m != 0 {
		env = append(env, fmt.Sprintf("%s=%x", markVariable, uint64(m)))
	}
	return env
}

// restingLimit returns the limit that the supervisor has between forks. A mark
// of its own owner is shed. Another owner's is kept: this supervisor is then
// itself part of a job.
func restingLimit(owner mark) (unix.Rlimit, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return limit, err
	}
	if mark(limit.Cur).owner() != owner {
		return limit, nil
	}
	limit.Cur = limit.Max
	return limit, unix.Setrlimit(unix.RLIMIT_LOCKS, &limit)
}
