//go:build !nopmix

package pmix

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// strangerConnected asks the kernel whether another user holds a connection to
// this process. It guards spawn in case a job's name has got out, and says yes
// if it cannot tell.
func strangerConnected() bool {
	var tables []byte
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(name) // a host may lack IPv6
		tables = append(tables, table...)
	}
	ours := map[string]bool{}
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if inode, ok := strings.CutPrefix(target, "socket:["); ok {
			ours[strings.TrimSuffix(inode, "]")] = true
		}
	}
	return hasStranger(string(tables), ours, os.Geteuid())
}

// hasStranger looks in /proc/net/tcp for the far end of each of our sockets, which are given by inode.
func hasStranger(tables string, ours map[string]bool, uid int) bool {
	const (
		local, remote, state, owner, inode = 1, 2, 3, 7, 9
		listening                          = "0A"
	)
	owners := map[[2]string]string{}
	var farEnds [][2]string
	for line := range strings.Lines(tables) {
		if f := strings.Fields(line); len(f) > inode && f[state] != listening && f[inode] != "0" { // 0 once closed
			owners[[2]string{port(f[local]), port(f[remote])}] += f[owner] + " "
			if ours[f[inode]] {
				farEnds = append(farEnds, [2]string{port(f[remote]), port(f[local])})
			}
		}
	}
	for _, end := range farEnds {
		for other := range strings.FieldsSeq(owners[end]) {
			if other != strconv.Itoa(uid) {
				return true
			}
		}
	}
	return farEnds == nil
}

// port drops the address, which an IPv6 socket spells differently.
func port(address string) string { return address[strings.IndexByte(address, ':')+1:] }
