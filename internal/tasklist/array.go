package tasklist

import (
	"errors"
	"fmt"
	"math"
	"sort"
	"strconv"
	"strings"
)

// maxPadding bounds the digits that a zero-padded number is written with.
const maxPadding = 64

// A Range is a run of an array's tasks with evenly spaced values.
type Range struct {
	First  int64 `codec:"f,omitempty"`
	Step   int64 `codec:"s"`
	End    int   `codec:"e"`           // the place after its last task; it starts at the previous End
	Digits int   `codec:"d,omitempty"` // values are padded with zeros to this length
}

// ParseArray reads a list of numbers and ranges, such as "1,4,10-20:2". Both ends of a range are
// included, and "001-100" keeps its zero padding.
func ParseArray(text string) (List, error) {
	if strings.TrimSpace(text) == "" {
		return List{}, fmt.Errorf("array: %w", errNoTasks)
	}
	l := List{Kind: Array}
	for item := range strings.SplitSeq(text, ",") {
		r, err := parseRange(item, l.Count)
		if err != nil {
			return List{}, fmt.Errorf("array %s: %w", quote(text), err)
		}
		l.Ranges = append(l.Ranges, r)
		l.Count = r.End
	}
	return l, nil
}

// parseRange reads FIRST[-LAST[:STEP]] as the tasks from place start on.
func parseRange(item string, start int) (Range, error) {
	if strings.Contains(item, "%") {
		return Range{}, errors.New("a % limit as in Slurm is not supported: use --max-running")
	}
	ends, stepText, hasStep := strings.Cut(item, ":")
	firstText, lastText, hasLast := strings.Cut(ends, "-")
	if !hasLast {
		lastText = firstText
	}
	if !hasStep {
		stepText = "1"
	}
	var numbers [3]int64
	for i, text := range []string{firstText, lastText, stepText} {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
		if errors.Is(err, strconv.ErrRange) {
			return Range{}, fmt.Errorf("%s is too large: the limit is %d", quote(text), int64(math.MaxInt64))
		}
		if err != nil || hasStep && !hasLast {
			return Range{}, fmt.Errorf("%s is not N, FIRST-LAST or FIRST-LAST:STEP, in whole numbers from 0", quote(item))
		}
		numbers[i] = int64(n)
	}
	first, last, step := numbers[0], numbers[1], numbers[2]
	digits := padding(firstText)
	if digits == 0 {
		digits = padding(lastText)
	}
	switch {
	case last < first:
		return Range{}, fmt.Errorf("the range %d-%d is descending: write %d-%d", first, last, last, first)
	case step == 0:
		return Range{}, errors.New("the step is 0: it must be 1 or more")
	case digits > maxPadding:
		return Range{}, fmt.Errorf("a number is padded to more than %d digits", maxPadding)
	case (last-first)/step >= int64(MaxTasks-start):
		return Range{}, errTooManyTasks
	}
	return Range{First: first, Step: step, End: start + int((last-first)/step) + 1, Digits: digits}, nil
}

// padding returns the length of a number written with leading zeros, else 0.
func padding(number string) int {
	if number = strings.TrimSpace(number); len(number) > 1 && number[0] == '0' {
		return len(number)
	}
	return 0
}

// value returns the range's ith value.
func (r Range) value(i int) string {
	text := strconv.FormatInt(r.First+int64(i)*r.Step, 10)
	if len(text) < r.Digits {
		return strings.Repeat("0", r.Digits-len(text)) + text
	}
	return text
}

func (l *List) arrayValue(task int) string {
	i := sort.Search(len(l.Ranges), func(i int) bool { return l.Ranges[i].End > task })
	if i > 0 {
		task -= l.Ranges[i-1].End
	}
	return l.Ranges[i].value(task)
}

func (l *List) scanArray(yield func(int, []string) bool) {
	values := make([]string, 1)
	task := 0
	for _, r := range l.Ranges {
		for start := task; task < r.End; task++ {
			values[0] = r.value(task - start)
			if !yield(task, values) {
				return
			}
		}
	}
}

func (l *List) validateRanges() error {
	start := 0
	for i, r := range l.Ranges {
		if r.End <= start || r.First < 0 || r.Step <= 0 || r.Digits < 0 || r.Digits > maxPadding ||
			int64(r.End-start-1) > (math.MaxInt64-r.First)/r.Step {
			return fmt.Errorf("range %d is malformed", i)
		}
		start = r.End
	}
	if start != l.Count {
		return fmt.Errorf("its ranges hold %d tasks, not %d", start, l.Count)
	}
	return nil
}
