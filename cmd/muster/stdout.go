package main

import (
	"os"
	"syscall"

	"github.com/muster-hpc/muster/internal/spool"
)

// jobStdout is this process's stdout, for a job's output.
type jobStdout struct{ room spool.PipeRoom }

func (o *jobStdout) Write(data []byte) (int, error) {
	o.room.Suit(uintptr(syscall.Stdout), len(data))
	return os.Stdout.Write(data)
}
