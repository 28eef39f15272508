package tasklist

import (
	"slices"
	"strconv"
	"strings"
)

// A Template is one argument or path, with placeholders for a task's values:
//
//	{}      the array value, the line, or the only column
//	{name}  a CSV column, by its exact name or else ignoring case
//	{#}     the task's place, from 0
//	{.}     {} without its extension
//	{/}     {} without its directory
//	{//}    the directory of {}
//	{/.}    {} without directory or extension
//
// Doubled braces, as in {{}}, make a placeholder literal. The shell's ${...} and all other braces
// are literal already. The zero Template expands to "".
type Template struct {
	parts []part
}

// Compile reads a template for a list with the given columns, which only a CSV has.
// A word in braces that names none of the columns is an error, as it is most likely a typo.
func Compile(text string, columns []string) (Template, error) {
	var t Template
	closers := matchBraces(text)
	done := 0 // the text before this is in t
	for i := 0; i < len(text); i++ {
		end, ok := closers[i]
		if !ok {
			continue
		}
		if i > 0 && text[i-1] == '$' {
			i = end
			continue
		}
		name := text[i+1 : end]
		escaped := closers[i+1] == end-1 && strings.HasPrefix(name, "{")
		if escaped {
			name = name[1 : len(name)-1]
		}
		if strings.ContainsAny(name, "{}") {
			continue
		}
		p, err := placeholder(name, columns)
		switch {
		case err == nil && p.op == opText:
			continue
		case escaped:
			p = part{text: text[i+1 : end]}
		case err != nil:
			return Template{}, err
		}
		t.addText(text[done:i])
		t.parts = append(t.parts, p)
		i, done = end, end+1
	}
	t.addText(text[done:])
	return t, nil
}

// matchBraces maps the offset of each opening brace that is closed to that of its closing brace.
func matchBraces(text string) map[int]int {
	closers := make(map[int]int)
	var open []int
	for i, c := range text {
		if c == '{' {
			open = append(open, i)
		} else if last := len(open) - 1; c == '}' && last >= 0 {
			closers[open[last]], open = i, open[:last]
		}
	}
	return closers
}

func (t *Template) addText(text string) {
	if text != "" {
		t.parts = append(t.parts, part{text: text})
	}
}

// Expand fills in the placeholders for a task. Braces inside its values stay text.
func (t Template) Expand(task int, values []string) string {
	if len(t.parts) == 1 && t.parts[0].op == opText {
		return t.parts[0].text
	}
	var buf [256]byte
	return string(t.appendTo(buf[:0], task, values))
}

func (t Template) appendTo(buf []byte, task int, values []string) []byte {
	for _, p := range t.parts {
		switch p.op {
		case opText:
			buf = append(buf, p.text...)
		case opPlace:
			buf = strconv.AppendInt(buf, int64(task), 10)
		default:
			buf = append(buf, p.value(values)...)
		}
	}
	return buf
}

// UsesValue reports whether the template uses any of a task's values.
func (t Template) UsesValue() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.op >= opValue })
}

// Varies reports whether the template uses a task's values or its place.
func (t Template) Varies() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.op != opText })
}
