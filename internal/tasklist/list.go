// Package tasklist holds a farm's inputs and turns each into a command.
//
// The state machine imports it, so it uses no files, network, clock or randomness.
package tasklist

import (
	"errors"
	"fmt"
	"iter"
)

// The limits of a list.
const (
	MaxTasks = 10_000_000
	MaxBytes = 1 << 30 // of all input text

	maxValue     = 128<<10 - 1 // Linux's limit on one argument of exec, less its NUL
	maxTaskBytes = 1 << 20     // of one task's values together
)

var (
	errNoTasks      = errors.New("no tasks")
	errTooManyTasks = fmt.Errorf("more than %d tasks, the limit of one farm", MaxTasks)
	errTooManyBytes = errors.New("more than 1 GiB of input, the limit of one farm")
)

// Kind says what a list was made from. The numbers are stored.
type Kind uint8

// The kinds of list.
const (
	Array Kind = 1
	Lines Kind = 2
	CSV   Kind = 3
)

// A List gives the values of each task of a farm. It is immutable, so copies share their memory.
// Its fields are exported for msgpack and are a stored format. A decoded list must pass Validate
// before any other use.
type List struct {
	Kind    Kind     `codec:"k"`
	Count   int      `codec:"n,omitempty"`
	Columns []string `codec:"c,omitempty"` // of a CSV
	Ranges  []Range  `codec:"r,omitempty"` // of an array
	Blocks  [][]byte `codec:"b,omitempty"` // of lines or a CSV: see blockTasks
}

// Len returns the number of tasks.
func (l *List) Len() int { return l.Count }

// Shape returns the list without its tasks: enough for NewCommand, but not valid as an input.
func (l *List) Shape() List { return List{Kind: l.Kind, Columns: l.Columns} }

// width returns the number of values in a task.
func (l *List) width() int { return max(1, len(l.Columns)) }

// Values returns a task's one value, or one for each CSV column; nil if there is no such task.
func (l *List) Values(task int) []string {
	switch {
	case task < 0 || task >= l.Count:
		return nil
	case l.Kind == Array:
		return []string{l.arrayValue(task)}
	default:
		return l.textValues(task)
	}
}

// All yields every task and its values in order. It reuses the slice, but not the strings.
func (l *List) All() iter.Seq2[int, []string] {
	if l.Kind == Array {
		return l.scanArray
	}
	return l.scanText
}

// Validate checks that a decoded list is well formed, has tasks and is within the limits.
func (l *List) Validate() error {
	var err error
	switch {
	case l.Count <= 0:
		err = errNoTasks
	case l.Count > MaxTasks:
		err = errTooManyTasks
	case l.Kind == Array && len(l.Blocks) == 0 && len(l.Columns) == 0:
		err = l.validateRanges()
	case l.Kind == Lines && len(l.Ranges) == 0 && len(l.Columns) == 0:
		err = l.validateBlocks()
	case l.Kind == CSV && len(l.Ranges) == 0:
		if err = checkColumns(l.Columns); err == nil {
			err = l.validateBlocks()
		}
	default:
		err = fmt.Errorf("its fields do not fit kind %d", l.Kind)
	}
	if err != nil {
		return fmt.Errorf("task list: %w", err)
	}
	return nil
}
