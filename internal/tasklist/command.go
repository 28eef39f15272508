package tasklist

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// A Command gives each task of a farm its arguments and output path. It is safe for concurrent use.
type Command struct {
	args   []Template
	output Template
}

// NewCommand compiles a farm's command and output path, which may be empty. Of l it needs only the Shape.
//
// With shell, argv is ignored and each line runs in /bin/sh. Otherwise, if l is of lines and no
// argument uses the line, it becomes a last argument, as with xargs.
func NewCommand(argv []string, output string, l *List, shell bool) (*Command, error) {
	if shell {
		if l.Kind != Lines {
			return nil, errors.New("only a list of lines can run in a shell")
		}
		argv = []string{"/bin/sh", "-c", "{}"}
	}
	if len(argv) == 0 {
		return nil, errors.New("no command to run")
	}
	c := &Command{args: make([]Template, len(argv))}
	var err error
	for i, arg := range argv {
		if c.args[i], err = Compile(arg, l.Columns); err != nil {
			return nil, fmt.Errorf("argument %s: %w", quote(arg), err)
		}
	}
	if c.output, err = Compile(output, l.Columns); err != nil {
		return nil, fmt.Errorf("output path %s: %w", quote(output), err)
	}
	switch {
	case slices.ContainsFunc(c.args, Template.UsesValue):
	case l.Kind == Lines:
		c.args = append(c.args, Template{parts: []part{{op: opValue}}})
	case l.Kind == CSV && !c.output.UsesValue():
		return nil, fmt.Errorf("the command uses no column of the CSV: the columns are %s", listColumns(l.Columns))
	}
	return c, nil
}

// Argv returns a task's program and arguments.
func (c *Command) Argv(task int, values []string) []string {
	argv := make([]string, len(c.args))
	for i, arg := range c.args {
		argv[i] = arg.Expand(task, values)
	}
	return argv
}

// Output returns a task's output path, or "" if the farm has none.
func (c *Command) Output(task int, values []string) string { return c.output.Expand(task, values) }

// Digest identifies a task by what it runs and where its output goes.
//
// It is the first half of the SHA-256 of each argument and then the output path, each after its
// length as a big-endian uint64. Digests are stored, so this must never change.
func (c *Command) Digest(task int, values []string) [16]byte {
	var stack [1024]byte
	buf := stack[:0]
	for _, arg := range c.args {
		buf = appendFramed(buf, arg, task, values)
	}
	sum := sha256.Sum256(appendFramed(buf, c.output, task, values))
	return [16]byte(sum[:16])
}

// Placeholders returns the command without its fixed text, which tells its tasks apart as well and is quicker to digest.
func (c *Command) Placeholders() *Command {
	bare := new(Command)
	for _, t := range append(slices.Clone(c.args), c.output) {
		for _, p := range t.parts {
			if p.op != opText && !slices.ContainsFunc(bare.args, func(arg Template) bool { return arg.parts[0] == p }) {
				bare.args = append(bare.args, Template{parts: []part{p}})
			}
		}
	}
	return bare
}

func appendFramed(buf []byte, t Template, task int, values []string) []byte {
	start := len(buf)
	buf = t.appendTo(binary.BigEndian.AppendUint64(buf, 0), task, values)
	binary.BigEndian.PutUint64(buf[start:], uint64(len(buf)-start-8))
	return buf
}
