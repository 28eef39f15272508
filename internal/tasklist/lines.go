package tasklist

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxLine leaves the longest value room for white space around it.
const maxLine = maxValue + 4<<10

// FromValues makes a list of lines with one task for each value, taken exactly as given.
func FromValues(values []string) (List, error) {
	if len(values) > MaxTasks {
		return List{}, fmt.Errorf("values: %w", errTooManyTasks)
	}
	b := builder{list: List{Kind: Lines}}
	for i, v := range values {
		if err := b.add(v); err != nil {
			return List{}, fmt.Errorf("values:%d: %w", i+1, err)
		}
	}
	return b.finish("values")
}

// ReadLines makes a task of each line that is not blank. White space around a line is dropped,
// and the rest is kept byte for byte. Errors read "name:line: cause".
func ReadLines(r io.Reader, name string) (List, error) {
	src := newSource(r, name, maxLine, errLongValue)
	b := builder{list: List{Kind: Lines}}
	for {
		line, err := src.nextFilled()
		if errors.Is(err, io.EOF) {
			return b.finish(name)
		}
		if err != nil {
			return List{}, err
		}
		if err := b.add(string(bytes.TrimSpace(line))); err != nil {
			return List{}, src.errorAt(src.line, err)
		}
	}
}
