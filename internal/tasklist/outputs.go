package tasklist

import (
	"fmt"
	"hash/fnv"
	"math/bits"
	"path"
)

// CheckOutputs refuses a list in which a task's output path is empty, or is also another task's.
func (c *Command) CheckOutputs(l *List) error {
	if len(c.output.parts) == 0 {
		return nil
	}
	count := l.Len()
	if !c.output.UsesValue() {
		count = min(count, 2) // if {#} tells two tasks apart, it tells all apart
	}
	seen := make(pathTable, 2*count)
	pathOf := func(task int) string { return path.Clean(c.Output(task, l.Values(task))) }
	for task, values := range l.All() {
		if task == count {
			break
		}
		output := c.Output(task, values)
		if output == "" {
			return fmt.Errorf("the output path of task %d is empty: put {#} in it", task)
		}
		output = path.Clean(output)
		if other, found := seen.add(output, task, pathOf); found {
			return fmt.Errorf("tasks %d and %d would overwrite each other's output, %s: put {#} in the file's name to give each its own",
				other, task, quote(output))
		}
	}
	return nil
}

// A pathTable is an open-addressed set of paths, to be at most half filled. To stay small it keeps
// no text: a slot is part of a path's hash above its task plus one, or 0 if free.
type pathTable []uint64

const (
	taskBits = 24
	taskMask = 1<<taskBits - 1

	_ uint = taskMask - MaxTasks // does not compile if a task cannot fit
)

// add records a task's path, or returns the earlier task that has it.
// Where hashes agree, pathOf gives that task's path again, so the answer is exact.
func (t pathTable) add(name string, task int, pathOf func(task int) string) (other int, found bool) {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name))
	hash := h.Sum64()
	// The slot comes from the high bits, which FNV's last bytes hardly reach without the multiplication.
	i, _ := bits.Mul64(hash*0x9e3779b97f4a7c15, uint64(len(t)))
	for t[i] != 0 {
		if other = int(t[i]&taskMask) - 1; t[i]&^taskMask == hash<<taskBits && pathOf(other) == name {
			return other, true
		}
		if i++; i == uint64(len(t)) {
			i = 0
		}
	}
	t[i] = hash<<taskBits | uint64(task+1)
	return 0, false
}
