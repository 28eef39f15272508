package child

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func commandDirectory(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"bin/tool":       "#!/bin/sh\necho tool $1\n",
		"bin/bare":       "echo bare $1\n",
		"noexec/tool":    "#!/bin/sh\n",
		"binary":         "\x7fELF\x00\x00\x00",
		"no-interpreter": "#! /no/such/shell -e\n",
		"dos":            "#!/bin/sh\r\n",
		"dos-env":        "#!/usr/bin/env sh\r\n",
	} {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o755))
	}
	must(t, os.Chmod(dir+"/noexec/tool", 0o644))
	return dir
}

func TestCommandResolution(t *testing.T) {
	dir := commandDirectory(t)
	for _, c := range []struct{ name, command, path, dir, want string }{
		{"relative command", "bin/tool", "", dir, "tool"},
		{"relative PATH", "tool", "/nowhere:bin", dir, "tool"},
		{"empty PATH entry", "tool", "/nowhere:", dir + "/bin", "tool"},
		{"past a file that cannot run", "tool", dir + "/noexec:" + dir + "/bin", "", "tool"},
		{"no #! line", "bare", dir + "/bin", "", "bare"},
	} {
		t.Run(c.name, func(t *testing.T) {
			spec := Spec{Argv: []string{c.command, "x"}, Env: []string{"PATH=" + c.path}, Dir: c.dir}
			equal(t, "output", startPiped(t, supervisor.Start, spec).rest(), c.want+" x\n")
		})
	}
}

func expectStartError(t *testing.T, err error, code int, message string) {
	t.Helper()
	failure, ok := errors.AsType[*StartError](err)
	if !ok || failure.Code != code || !strings.Contains(err.Error(), message) {
		t.Errorf("got %#v, want code %d and %q", err, code, message)
	}
}

func TestStartErrors(t *testing.T) {
	dir := commandDirectory(t)
	run := func(argv ...string) Spec { return Spec{Argv: argv, Dir: dir} }
	for _, c := range []struct {
		spec    Spec
		code    int
		message string
	}{
		{run("no-such-command"), 127, "no-such-command: command not found"},
		{run("./missing"), 127, "./missing: command not found"},
		{run(""), 127, "command not found"},
		{Spec{Argv: []string{"true"}, Env: []string{"PATH=/nowhere"}}, 127, "true: command not found"},
		{run("noexec/tool"), 126, "noexec/tool: permission denied"},
		{Spec{Argv: []string{"tool"}, Env: []string{"PATH=noexec:/bin"}, Dir: dir}, 126, "noexec/tool: permission denied"},
		{run("./bin"), 126, "./bin: is a directory"},
		{run("/dev/null"), 126, "not a regular file"},
		{run("./binary"), 126, "./binary: exec format error"},
		{run("./no-interpreter"), 126, "interpreter /no/such/shell not found"},
		{run("./dos"), 126, "carriage return"},
		{run("./dos-env"), 126, "carriage return"},
		{run("true", strings.Repeat("x", 4<<20)), 126, "true: argument list too long"},
		{run(), 125, "no command"},
		{run("true", "a\x00b"), 125, "NUL"},
		{Spec{Argv: []string{"true"}, Dir: dir + "/missing"}, 125, "/missing: no such file"},
		{Spec{Argv: []string{"./tool"}, Dir: dir + "/dos"}, 125, "/dos: not a directory"},
		{Spec{Argv: []string{"true"}, Files: []uintptr{1 << 13}}, 125, "bad file descriptor"},
	} {
		_, err := supervisor.Start(c.spec)
		expectStartError(t, err, c.code, c.message)
	}

	var err error
	withoutDescriptors(t, func() { _, err = supervisor.Start(run("true")) })
	expectStartError(t, err, 125, "true: too many open files")

	// Root is exempt from the limit on processes, so this failure is staged.
	err = execute(run("true"), func(string, []string) error { return syscall.EAGAIN })
	expectStartError(t, err, 125, "true: out of processes")
}
