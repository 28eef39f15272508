package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

func (c *cluster) dataDir(name string) string { return filepath.Join(c.dir, "nodes", name) }

func (c *cluster) unmountAtEnd(dir string) {
	c.t.Cleanup(func() {
		defer func() { check(c.t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
		c.stop()
	})
}

// mountTmpfs makes dir a file system of a size such as "256k".
func (c *cluster) mountTmpfs(dir, size string) {
	c.t.Helper()
	check(c.t, os.MkdirAll(dir, 0o700))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=700,size="+size); err != nil {
		skipWithout(c.t, "the right to mount a tmpfs")
	}
	c.unmountAtEnd(dir)
}

// fill takes all the free space of a tmpfs, and returns a function that gives it back.
func (c *cluster) fill(dir string) (free func()) {
	c.t.Helper()
	path := filepath.Join(dir, "filler")
	file, err := os.Create(path)
	check(c.t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if check(c.t, file.Close()); !errors.Is(err, syscall.ENOSPC) {
		c.t.Fatal(err)
	}
	return func() { check(c.t, os.Remove(path)) }
}

// mountDisk makes dir an ext4 file system of its own. The function that it
// returns makes all writes to that hang, until its own result is called.
func (c *cluster) mountDisk(dir string) (hang func() (thaw func())) {
	c.t.Helper()
	needRoot(c.t)
	needTool(c.t, "mkfs.ext4", "e2fsprogs")
	needTool(c.t, "fsfreeze", "util-linux")
	check(c.t, os.MkdirAll(dir, 0o700))
	image := c.path(filepath.Base(dir) + ".img")
	c.tool("mkfs.ext4", "-q", image, "64M")
	if c.program("mount", "-o", "loop", image, dir).start().wait().status != 0 {
		skipWithout(c.t, "the right to mount a loop device")
	}
	c.unmountAtEnd(dir)
	return func() func() {
		c.t.Helper()
		// It thaws the disk when its stdin closes, and so even if the test is killed.
		freezer := exec.Command("sh", "-c", `mountpoint -q "$0" && fsfreeze --freeze "$0" && { echo; read _; fsfreeze --unfreeze "$0"; }`, dir)
		freezer.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		stdin, inErr := freezer.StdinPipe()
		stdout, outErr := freezer.StdoutPipe()
		check(c.t, errors.Join(inErr, outErr, freezer.Start()))
		thaw := sync.OnceFunc(func() { check(c.t, errors.Join(stdin.Close(), freezer.Wait())) })
		c.t.Cleanup(thaw)
		_, err := stdout.Read(make([]byte, 1))
		check(c.t, err)
		return thaw
	}
}
