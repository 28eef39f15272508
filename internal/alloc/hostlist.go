package alloc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxDigits keeps the numbers in brackets within an int64.
const maxDigits = 18

var errTooMany = fmt.Errorf("more than %d hosts", MaxNodes)

// A span is the numbers from low to high, padded with zeros to width.
type span struct {
	low, high int64
	width     int
}

// A group is a pair of brackets and the text before it.
type group struct {
	prefix string
	spans  []span
}

// A pattern is one item of a hostlist, such as rack[1-2]n[01-16]-ib.
type pattern struct {
	groups []group
	suffix string
	count  int // of the names it stands for
}

// ExpandHostlist returns the names in a Slurm hostlist expression, such as
// "login,n[01-64]", in order and with repeats. The last bracket varies fastest.
// Hosts are counted before any is made, so a huge list costs nothing to refuse.
func ExpandHostlist(expr string) ([]string, error) {
	var patterns []pattern
	total := 0
	for _, item := range split(expr, isSpaceOrComma) {
		p, err := parsePattern(item)
		if err != nil {
			return nil, err
		}
		if total += p.count; total > MaxNodes {
			return nil, fmt.Errorf("%s: %w", quote(expr), errTooMany)
		}
		patterns = append(patterns, p)
	}
	if total == 0 {
		return nil, errors.New("the list names no hosts")
	}
	names := make([]string, 0, total)
	for _, p := range patterns {
		names = p.appendNames(names)
	}
	return names, nil
}

// parsePattern checks an item well enough that all of its names are valid.
func parsePattern(item string) (pattern, error) {
	p := pattern{suffix: unbracket(item), count: 1}
	if !strings.ContainsAny(p.suffix, "[]") {
		return p, checkName(p.suffix)
	}
	var longest []byte // the names differ only in digits, so this one speaks for all
	for len(longest) <= maxName && strings.ContainsAny(p.suffix, "[]") {
		g, rest, err := cutGroup(p.suffix)
		if err != nil {
			return p, fmt.Errorf("%s: %w", quote(item), err)
		}
		size, widest := g.measure()
		if size > int64(MaxNodes/p.count) {
			return p, fmt.Errorf("%s: %w", quote(item), errTooMany)
		}
		p.groups, p.suffix, p.count = append(p.groups, g), rest, p.count*int(size)
		longest = append(append(longest, g.prefix...), widest...)
	}
	return p, checkWord("host name", string(longest)+p.suffix, "")
}

func cutGroup(s string) (g group, rest string, err error) {
	prefix, rest, _ := strings.Cut(s, "[")
	body, rest, closed := strings.Cut(rest, "]")
	switch {
	case strings.Contains(prefix, "]"):
		return g, "", errors.New("a ] has no [")
	case !closed:
		return g, "", errors.New("a [ is never closed")
	case strings.Contains(body, "["):
		return g, "", errors.New("brackets cannot be nested")
	}
	g.prefix = prefix
	for text := range strings.SplitSeq(body, ",") {
		s, err := parseSpan(text)
		if err != nil {
			return g, "", err
		}
		g.spans = append(g.spans, s)
	}
	return g, rest, nil
}

// parseSpan pads to the width of the lower bound, as Slurm does.
func parseSpan(text string) (span, error) {
	low, high, isRange := strings.Cut(text, "-")
	if !isRange {
		high = low
	}
	low, high = strings.TrimFunc(low, isSpace), strings.TrimFunc(high, isSpace)
	switch {
	case !allDigits(low) || !allDigits(high):
		return span{}, fmt.Errorf("%s is not a number or a range such as 1-4", quote(text))
	case max(len(low), len(high)) > maxDigits:
		return span{}, fmt.Errorf("%s has a number of more than %d digits", quote(text), maxDigits)
	}
	s := span{width: len(low)}
	s.low, _ = strconv.ParseInt(low, 10, 64)
	s.high, _ = strconv.ParseInt(high, 10, 64)
	if s.low > s.high {
		return span{}, fmt.Errorf("the range %s runs backwards", quote(text))
	}
	return s, nil
}

// measure counts the group's numbers, stopping once there are too many, and
// returns the longest of them.
func (g group) measure() (size int64, widest []byte) {
	for _, s := range g.spans {
		if size += s.high - s.low + 1; size > MaxNodes {
			break
		}
		if text := appendPadded(nil, s.high, s.width); len(text) > len(widest) {
			widest = text
		}
	}
	return size, widest
}

func (p pattern) appendNames(names []string) []string {
	if len(p.groups) == 0 {
		return append(names, p.suffix)
	}
	var walk func(name []byte, groups []group)
	walk = func(name []byte, groups []group) {
		if len(groups) == 0 {
			names = append(names, string(append(name, p.suffix...)))
			return
		}
		name = append(name, groups[0].prefix...)
		for _, s := range groups[0].spans {
			for n := s.low; n <= s.high; n++ {
				walk(appendPadded(name, n, s.width), groups[1:])
			}
		}
	}
	walk(make([]byte, 0, maxName), p.groups)
	return names
}

func appendPadded(b []byte, n int64, width int) []byte {
	var room [maxDigits + 1]byte
	digits := strconv.AppendInt(room[:0], n, 10)
	for range width - len(digits) {
		b = append(b, '0')
	}
	return append(b, digits...)
}
