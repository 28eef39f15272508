package alloc

import (
	"strconv"
	"strings"
)

// FoldHostlist is the inverse of ExpandHostlist, keeping order and repeats:
// "n[01-64],login". Only a number that ends a name is folded, because Slurm
// before 23.11 refuses text after the last bracket.
func FoldHostlist(names []string) string {
	var items []string
	for len(names) > 0 {
		prefix, numbers := leadingRun(names)
		if len(numbers) < 2 {
			items, names = append(items, names[0]), names[1:]
			continue
		}
		items, names = append(items, prefix+"["+foldNumbers(numbers)+"]"), names[len(numbers):]
	}
	return strings.Join(items, ",")
}

// leadingRun returns the numbers of the first names that share a prefix.
func leadingRun(names []string) (prefix string, numbers []string) {
	prefix = strings.TrimRightFunc(names[0], isDigit)
	if strings.Contains(prefix, ":") { // IPv6 addresses take no ranges
		return "", nil
	}
	for _, name := range names {
		number, ok := strings.CutPrefix(name, prefix)
		if !ok || !allDigits(number) || len(number) > maxDigits {
			break
		}
		numbers = append(numbers, number)
	}
	return prefix, numbers
}

func foldNumbers(numbers []string) string {
	var spans []string
	var next []byte
	for len(numbers) > 0 {
		text := numbers[0]
		low, _ := strconv.ParseInt(text, 10, 64)
		n := 1
		for ; n < len(numbers); n++ {
			if next = appendPadded(next[:0], low+int64(n), len(text)); string(next) != numbers[n] {
				break
			}
		}
		if n > 1 {
			text += "-" + numbers[n-1]
		}
		spans, numbers = append(spans, text), numbers[n:]
	}
	return strings.Join(spans, ",")
}
