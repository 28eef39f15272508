package child

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The codes of a [StartError], as env(1) and timeout(1) use them.
const (
	CodeCannotStart   = 125 // no working directory, out of processes, and the like
	CodeCannotExecute = 126 // the command exists, but cannot be run
	CodeNotFound      = 127 // there is no such command
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// StartError says why a process could not be started.
type StartError struct {
	// Code is the exit status to report in place of the process's.
	Code int
	// Message names the command or directory, and the cause.
	Message string
	// Err is the system's error, if there is one.
	Err error
}

// Error returns the message.
func (e *StartError) Error() string { return e.Message }

// Unwrap returns the system's error.
func (e *StartError) Unwrap() error { return e.Err }

func startError(code int, err error, format string, args ...any) *StartError {
	return &StartError{Code: code, Message: fmt.Sprintf(format, args...), Err: err}
}

// launcher forks and executes one file.
type launcher func(path string, argv []string) error

// execute does what execvp does, calling launch only for files that exist, since
// a fork costs a hundred times more than a look.
func execute(spec Spec, launch launcher) error {
	if len(spec.Argv) == 0 {
		return startError(CodeCannotStart, syscall.EINVAL, "no command given")
	}
	var failure *StartError
	for _, path := range candidates(spec) {
		err := executeFile(spec, path, launch)
		next, failed := errors.AsType[*StartError](err)
		if !failed {
			return err
		}
		if next.Code == CodeNotFound {
			continue
		}
		if !errors.Is(err, syscall.EACCES) && !errors.Is(err, syscall.ENOENT) {
			failure = next
			break
		}
		failure = cmp.Or(failure, next) // a later directory may do better
	}
	// A failed chdir reports the same errors as a failed exec.
	if err := checkDirectory(spec.Dir); err != nil {
		return startError(CodeCannotStart, err, "working directory %s: %v", spec.Dir, err)
	}
	if failure == nil {
		return startError(CodeNotFound, syscall.ENOENT, "%s: command not found", spec.Argv[0])
	}
	return failure
}

// candidates lists the paths that the command may have, as the child sees them.
func candidates(spec Spec) []string {
	name := spec.Argv[0]
	if name == "" {
		return nil
	}
	if strings.Contains(name, "/") {
		return []string{name}
	}
	search, ok := lookupEnv(spec.Env, "PATH")
	if !ok {
		search = defaultPath
	}
	paths := strings.Split(search, ":")
	if spec.SearchDir {
		paths = append(paths, ".")
	}
	for i, dir := range paths {
		if dir == "" {
			dir = "."
		}
		paths[i] = dir + "/" + name
	}
	return paths
}

func lookupEnv(env []string, name string) (string, bool) {
	prefix := name + "="
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, prefix); ok {
			return value, true
		}
	}
	return "", false
}

// executeFile tries one candidate. It fails with ErrPaused or a *StartError.
func executeFile(spec Spec, path string, launch launcher) error {
	file := path
	if spec.Dir != "" && path[0] != '/' {
		file = spec.Dir + "/" + path // not cleaned: ".." must follow symbolic links
	}
	var info unix.Stat_t
	err := unix.Stat(file, &info)
	switch searched := path != spec.Argv[0]; {
	case err != nil && (searched || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR)):
		return &StartError{Code: CodeNotFound}
	case err != nil:
		return explain(path, nil, err)
	case info.Mode&unix.S_IFMT == unix.S_IFDIR:
		return startError(CodeCannotExecute, syscall.EACCES, "%s: is a directory", path)
	case info.Mode&unix.S_IFMT != unix.S_IFREG:
		return startError(CodeCannotExecute, syscall.EACCES, "%s: is not a regular file", path)
	}

	// Checked beforehand, because "#!/usr/bin/env sh\r" passes exec and then
	// fails obscurely. A file that may only be executed has no line to check.
	head, _ := readPrefix(file, make([]byte, 256))
	line, _, _ := bytes.Cut(head, []byte("\n"))
	hasShebang := bytes.HasPrefix(line, []byte("#!"))
	if hasShebang && bytes.HasSuffix(line, []byte("\r")) {
		return startError(CodeCannotExecute, syscall.ENOENT,
			"%s: the #! line ends in a carriage return (CR); convert the file to Unix line endings", path)
	}

	err = launch(path, spec.Argv)
	if errors.Is(err, syscall.ENOEXEC) && !hasShebang && !bytes.Contains(line, []byte{0}) {
		err = launch("/bin/sh", slices.Concat([]string{"/bin/sh", "--", path}, spec.Argv[1:]))
	}
	if err == nil || errors.Is(err, ErrPaused) {
		return err
	}
	return explain(path, line, err)
}

// explain interprets the failure to run a file that begins with firstLine.
func explain(path string, firstLine []byte, err error) *StartError {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ENOENT, syscall.ENOTDIR:
		if rest, ok := bytes.CutPrefix(firstLine, []byte("#!")); ok {
			for interpreter := range bytes.FieldsSeq(rest) {
				return startError(CodeCannotExecute, err, "%s: interpreter %s not found", path, interpreter)
			}
		}
		return startError(CodeCannotExecute, err, "%s: its interpreter or dynamic loader was not found", path)
	case syscall.EACCES, syscall.EPERM, syscall.ENOEXEC, syscall.E2BIG, syscall.ETXTBSY,
		syscall.ELOOP, syscall.ENAMETOOLONG, syscall.EISDIR, syscall.ELIBBAD:
		return startError(CodeCannotExecute, err, "%s: %v", path, err)
	case syscall.EAGAIN:
		return startError(CodeCannotStart, err, "start %s: out of processes (%v)", path, err)
	case syscall.EINVAL:
		return startError(CodeCannotStart, err, "start %s: %v (a NUL byte in an argument or variable?)", path, err)
	default:
		return startError(CodeCannotStart, err, "start %s: %v", path, err)
	}
}

func checkDirectory(dir string) error {
	if dir == "" {
		return nil
	}
	// Resolving the dot needs what chdir needs: a directory that may be searched.
	var info unix.Stat_t
	return unix.Stat(dir+"/.", &info)
}
