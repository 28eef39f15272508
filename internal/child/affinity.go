package child

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// confineThread binds the calling thread, and so what it forks, to some CPUs.
// A child that was bound only after its start could have placed threads and
// memory elsewhere by then.
func confineThread(cpus []int) (restore func(), err error) {
	var before, set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if err = unix.SchedGetaffinity(0, &before); err == nil {
		err = unix.SchedSetaffinity(0, &set)
	}
	if err != nil {
		return nil, &StartError{Code: CodeCannotStart, Message: fmt.Sprintf("cannot bind to CPUs %v: %v", cpus, err), Err: err}
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, nil
}
