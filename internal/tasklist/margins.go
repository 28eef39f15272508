package tasklist

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// sampleRows is how many rows show whether a column holds numbers.
const sampleRows = 20

// The patterns are compiled on first use, or every command would pay for them.
var (
	numberPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[-+]?[.,]?\d[\d.,'\p{Zs}]*([eE][-+]?\d+)?%?$`)
	})
	totalPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^((grand )?totals?|sum|summe|gesamt)\s*:?$`)
	})
)

func isNumber(value string) bool { return numberPattern().MatchString(value) }

// margins finds the rows that a spreadsheet has for its reader: units below the
// header, and totals at the foot. They could be tasks too, so they are refused and
// never dropped. The nil margins finds none.
type margins struct {
	head                [][]string
	last                []string
	firstLine, lastLine int
}

func (m *margins) see(line int, values []string) {
	if m == nil {
		return
	}
	if m.head == nil {
		m.firstLine = line
	}
	if len(m.head) <= sampleRows {
		m.head = append(m.head, slices.Clone(values))
	}
	m.last, m.lastLine = append(m.last[:0], values...), line
}

func (m *margins) check() (line int, _ error) {
	const format = "the row %s looks like %s, not a task: remove it, or if it is a task, add --all-rows"
	switch {
	case m == nil || len(m.head) < 2:
	case areUnits(m.head[0], m.head[1:]):
		return m.firstLine, fmt.Errorf(format, quote(strings.Join(m.head[0], ",")), "units")
	case areTotals(m.last):
		return m.lastLine, fmt.Errorf(format, quote(strings.Join(m.last, ",")), "totals")
	}
	return 0, nil
}

// areUnits reports whether a row has words above numbers, and nothing above the other columns.
func areUnits(row []string, below [][]string) (found bool) {
	for i, value := range row {
		numeric := !slices.ContainsFunc(below, func(other []string) bool { return !isNumber(other[i]) })
		switch {
		case isNumber(value):
			return false
		case numeric:
			found = found || value != ""
		case strings.Trim(value, "-[]() ") != "" && !strings.ContainsAny(value[:1], "[("):
			return false
		}
	}
	return found && len(row) > 1
}

// areTotals reports whether a row is a word such as Total, followed only by numbers.
func areTotals(row []string) bool {
	filled := slices.DeleteFunc(slices.Clone(row), func(value string) bool { return value == "" || value == "-" })
	return len(filled) > 1 && totalPattern().MatchString(filled[0]) && !slices.ContainsFunc(filled[1:], func(value string) bool { return !isNumber(value) })
}
