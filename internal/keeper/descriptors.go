package keeper

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// descriptors builds a child's descriptors, in order from 0, and keeps the first error.
type descriptors struct {
	child []uintptr
	own   []*os.File
	err   error
}

func (d *descriptors) null() {
	fd, err := syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if d.ok(err) {
		d.child = append(d.child, uintptr(fd))
	}
}

func (d *descriptors) pipeToChild() *os.File {
	var fds [2]int
	err := syscall.Pipe2(fds[:], syscall.O_CLOEXEC)
	return d.share(fds[1], fds[0], err)
}

func (d *descriptors) pipeFromChild() *os.File {
	var fds [2]int
	err := syscall.Pipe2(fds[:], syscall.O_CLOEXEC)
	return d.share(fds[0], fds[1], err)
}

func (d *descriptors) socket() *os.File {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	return d.share(fds[0], fds[1], err)
}

// share makes only our end non-blocking: programs expect theirs to block.
func (d *descriptors) share(own, child int, err error) *os.File {
	if !d.ok(err) {
		return nil
	}
	_, err = unix.FcntlInt(uintptr(own), unix.F_SETFL, unix.O_NONBLOCK)
	d.ok(err)
	file := os.NewFile(uintptr(own), "pipe")
	d.child, d.own = append(d.child, uintptr(child)), append(d.own, file)
	return file
}

func (d *descriptors) ok(err error) bool {
	if err != nil && d.err == nil {
		d.err = os.NewSyscallError("make a process's pipes", err)
	}
	return err == nil
}

func (d *descriptors) closeChildEnds() {
	for _, fd := range d.child {
		_ = syscall.Close(int(fd))
	}
}

func (d *descriptors) closeOwnEnds() {
	for _, file := range d.own {
		_ = file.Close()
	}
}
