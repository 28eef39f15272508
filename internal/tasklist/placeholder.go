package tasklist

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// An op is what a part of a template expands to.
type op uint8

const (
	opText     op = iota
	opPlace       // {#}
	opValue       // {} or {name}; it and the rest use a value
	opStem        // {.}
	opBase        // {/}
	opDir         // {//}
	opBaseStem    // {/.}
)

var valueOps = map[string]op{"": opValue, ".": opStem, "/": opBase, "//": opDir, "/.": opBaseStem}

// A part is a run of text or one placeholder.
type part struct {
	op     op
	column int
	text   string
}

// placeholder gives the meaning of the text between a pair of braces: opText if it has none.
func placeholder(name string, columns []string) (part, error) {
	if name == "#" {
		return part{op: opPlace}, nil
	}
	if op, ok := valueOps[name]; ok {
		if len(columns) > 1 {
			return part{}, fmt.Errorf("{%s} does not say which column to use: name one of %s, or write {{%s}} for a literal {%s}",
				name, listColumns(columns), name, name)
		}
		return part{op: op}, nil
	}
	if i := slices.Index(columns, name); i >= 0 {
		return part{op: opValue, column: i}, nil
	}
	matches := func(column string) bool { return strings.EqualFold(column, name) }
	if i := slices.IndexFunc(columns, matches); i >= 0 {
		if j := slices.IndexFunc(columns[i+1:], matches); j >= 0 {
			return part{}, fmt.Errorf("{%s} could be the column {%s} or {%s}: write it in the same case", name, columns[i], columns[i+1+j])
		}
		return part{op: opValue, column: i}, nil
	}
	if len(columns) > 0 && isWord(name) {
		return part{}, fmt.Errorf("{%s} names no column: the columns are %s; write {{%s}} for a literal {%s}",
			name, listColumns(columns), name, name)
	}
	return part{}, nil
}

// isWord reports whether name was probably meant as a column's. It needs a letter, so that a
// regular expression's {3} is not.
func isWord(name string) bool {
	return strings.ContainsFunc(name, unicode.IsLetter) && !strings.ContainsFunc(name, func(c rune) bool {
		return c != '_' && c != '-' && !unicode.In(c, unicode.Letter, unicode.Digit, unicode.Mark)
	})
}

// value returns what a placeholder takes from a task's values.
// Paths are cut as GNU parallel cuts them; package path would also clean them.
func (p part) value(values []string) string {
	if p.column >= len(values) {
		return ""
	}
	v := values[p.column]
	switch p.op {
	case opStem:
		return stem(v)
	case opBase:
		return base(v)
	case opDir:
		return dir(v)
	case opBaseStem:
		return stem(base(v))
	default:
		return v
	}
}

func base(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func stem(path string) string {
	if i := strings.LastIndexAny(path, "./"); i >= 0 && path[i] == '.' {
		return path[:i]
	}
	return path
}

func dir(path string) string {
	parent := strings.TrimRight(path, "/")
	parent = strings.TrimRight(strings.TrimSuffix(parent, base(parent)), "/")
	switch {
	case parent != "":
		return parent
	case strings.HasPrefix(path, "/"):
		return "/"
	default:
		return "."
	}
}
