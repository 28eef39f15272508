package child

import (
	"os"
	"syscall"
)

// Signals is a set of signals. One that cannot be read from /proc is empty.
type Signals uint64

// Has reports whether sig is in the set.
func (s Signals) Has(sig syscall.Signal) bool { return s&(1<<(sig-1)) != 0 }

// Pending returns the signals sent to this process that none of its threads has taken yet.
func Pending() Signals { return readStatus(os.Getpid()).signals("ShdPnd:") }

// Blocked returns the standard signals that one of this process's threads has blocked.
func Blocked(thread string) Signals {
	stat, _ := readStatAt("/proc/self/task/"+thread+"/stat", 0)
	return stat.blocked
}
