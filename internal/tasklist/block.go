package tasklist

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// blockTasks is the number of tasks in every block but the last, and part of the stored format.
// A block is its tasks' values, each after its length as a uvarint. Finding a task walks one
// block, which costs less than keeping an offset for each.
const blockTasks = 128

var (
	errLongValue = fmt.Errorf("a value is longer than %d bytes, the most that a command's argument can be", maxValue)
	errLongTask  = errors.New("the values of one task are longer than 1 MiB together")
	errNUL       = errors.New("a NUL byte cannot be passed to a command")
)

// checkValues returns the size of one task's values, or why a command cannot be given them.
func checkValues(values []string) (int, error) {
	size := 0
	for _, v := range values {
		size += len(v)
		switch {
		case len(v) > maxValue:
			return 0, errLongValue
		case size > maxTaskBytes:
			return 0, errLongTask
		case strings.IndexByte(v, 0) >= 0:
			return 0, errNUL
		}
	}
	return size, nil
}

// A builder packs tasks into the blocks of a list, within the limits.
type builder struct {
	list List
	open []byte // the block being filled
	size int    // of all values so far
}

func (b *builder) add(values ...string) error {
	size, err := checkValues(values)
	switch {
	case err != nil:
		return err
	case b.list.Count == MaxTasks:
		return errTooManyTasks
	case b.size+size > MaxBytes:
		return errTooManyBytes
	}
	b.size += size
	for _, v := range values {
		b.open = append(binary.AppendUvarint(b.open, uint64(len(v))), v...)
	}
	if b.list.Count++; b.list.Count%blockTasks == 0 {
		b.seal()
	}
	return nil
}

// seal copies the open block, so that the list does not keep append's spare capacity.
func (b *builder) seal() {
	b.list.Blocks = append(b.list.Blocks, bytes.Clone(b.open))
	b.open = b.open[:0]
}

func (b *builder) finish(name string) (List, error) {
	if b.list.Count == 0 {
		return List{}, fmt.Errorf("%s: %w", name, errNoTasks)
	}
	if len(b.open) > 0 {
		b.seal()
	}
	return b.list, nil
}

// valueAt returns the bounds of the value whose length is at offset in a valid block.
func valueAt(block []byte, offset int) (start, end int) {
	size, n := binary.Uvarint(block[offset:])
	return offset + n, offset + n + int(size)
}

func (l *List) textValues(task int) []string {
	block := l.Blocks[task/blockTasks]
	values := make([]string, l.width())
	var start, end int
	for range task % blockTasks * len(values) {
		_, end = valueAt(block, end)
	}
	for i := range values {
		start, end = valueAt(block, end)
		values[i] = string(block[start:end])
	}
	return values
}

func (l *List) scanText(yield func(int, []string) bool) {
	values := make([]string, l.width())
	task := 0
	for _, block := range l.Blocks {
		text := string(block) // one allocation for all its values
		var start, end int
		for ; end < len(block); task++ {
			for i := range values {
				start, end = valueAt(block, end)
				values[i] = text[start:end]
			}
			if !yield(task, values) {
				return
			}
		}
	}
}

func (l *List) validateBlocks() error {
	if want := (l.Count + blockTasks - 1) / blockTasks; len(l.Blocks) != want {
		return fmt.Errorf("%d tasks need %d blocks, not %d", l.Count, want, len(l.Blocks))
	}
	for i, block := range l.Blocks {
		if !holdsValues(block, min(blockTasks, l.Count-i*blockTasks)*l.width()) {
			return fmt.Errorf("block %d is malformed", i)
		}
	}
	total := 0
	for task, values := range l.scanText {
		size, err := checkValues(values)
		if err != nil {
			return fmt.Errorf("task %d: %w", task, err)
		}
		if total += size; total > MaxBytes {
			return errTooManyBytes
		}
	}
	return nil
}

// holdsValues reports whether block is exactly count values.
func holdsValues(block []byte, count int) bool {
	for range count {
		size, n := binary.Uvarint(block)
		if n <= 0 || size > uint64(len(block)-n) {
			return false
		}
		block = block[n+int(size):]
	}
	return len(block) == 0
}
