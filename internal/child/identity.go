package child

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
)

// Identity names one process for good: unlike a pid, it can be stored, and
// checked later or on another host.
type Identity struct {
	PID int `json:"pid"`
	// Started is the start time in clock ticks since boot.
	Started uint64 `json:"started"`
	// Boot names the kernel's boot and the pid namespace.
	Boot string `json:"boot"`
}

// localBoot is empty if /proc does not tell.
var localBoot = sync.OnceValue(func() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	namespace, _ := os.Readlink("/proc/self/ns/pid") // absent on a kernel without namespaces
	return strings.TrimSpace(string(boot)) + "/" + namespace
})

// Self returns the identity of the calling process. Without /proc it holds only
// the pid, and is local nowhere.
func Self() Identity {
	id, err := Identify(os.Getpid())
	if err != nil {
		return Identity{PID: os.Getpid()}
	}
	return id
}

// Identify returns the identity of the process that now has this pid.
func Identify(pid int) (Identity, error) {
	st, err := readStat(pid)
	if err != nil {
		return Identity{}, fmt.Errorf("identify process %d: %w", pid, err)
	}
	return Identity{PID: pid, Started: st.started, Boot: localBoot()}, nil
}

// Local reports whether the identity is from this boot of this kernel and from
// the caller's pid namespace. Only then does a false Alive prove a death.
func (id Identity) Local() bool {
	return id.Boot != "" && id.Boot == localBoot()
}

// Alive reports whether the process is local, still exists and is not a zombie.
func (id Identity) Alive() bool {
	_, alive, err := id.look()
	return alive || outOfResources(err) // being unable to look proves no death
}

// Stopped reports whether the process is alive, and stopped by a signal.
func (id Identity) Stopped() bool {
	state, alive, _ := id.look()
	return alive && state == 'T'
}

func (id Identity) look() (state byte, alive bool, _ error) {
	if !id.Local() {
		return 0, false, nil
	}
	st, err := readStat(id.PID)
	return st.state, err == nil && st.started == id.Started && !st.dead(), err
}

// Signal signals the process if it is alive; if not, the error wraps ESRCH.
func (id Identity) Signal(sig syscall.Signal) error {
	var err error = syscall.ESRCH
	if id.Alive() {
		err = instance{id.PID, id.Started}.signal(sig)
	}
	if err != nil {
		return fmt.Errorf("signal process %d: %w", id.PID, err)
	}
	return nil
}
