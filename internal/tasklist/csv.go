package tasklist

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// titleRows is how far below the first row the real header is looked for, if that may be a title.
const titleRows = 5

// ReadCSV makes a task of each row below the header, which names the columns. The separator is
// the one that the header uses, or that a first line such as "sep=;" gives. Empty rows and empty
// unnamed columns are skipped, and what looks like a row of units or totals is refused. Errors read
// "name:line: cause".
func ReadCSV(r io.Reader, name string) (List, error) { return readCSV(r, name, new(margins)) }

// ReadWholeCSV is [ReadCSV] for a file whose rows are all tasks, whatever they look like.
func ReadWholeCSV(r io.Reader, name string) (List, error) { return readCSV(r, name, nil) }

func readCSV(r io.Reader, name string, m *margins) (List, error) {
	rows := newRowReader(r, name)
	h, err := readHeader(rows)
	if errors.Is(err, io.EOF) {
		return List{}, fmt.Errorf("%s: %w", name, errNoTasks)
	}
	if err != nil {
		return List{}, err
	}
	b := builder{list: List{Kind: CSV, Columns: h.columns}}
	var values []string
	for {
		fields, err := rows.next()
		if errors.Is(err, io.EOF) {
			if b.list.Count == 0 {
				return List{}, rows.src.errorAt(h.line, fmt.Errorf("%w below the header", errNoTasks))
			}
			if line, err := m.check(); err != nil {
				return List{}, rows.src.errorAt(line, err)
			}
			return b.finish(name)
		}
		if b.list.Count < titleRows && h.isTitle(rows, fields) {
			return List{}, rows.src.errorAt(h.line, fmt.Errorf("this looks like a title above the header, as line %d has more columns: "+
				"remove it; if it is the header, name every column and put values that hold a separator in quotes", rows.line))
		}
		if err != nil {
			return List{}, err
		}
		if values, err = h.pick(values[:0], fields); err == nil {
			err = b.add(values...)
		}
		if err != nil {
			return List{}, rows.refuse(err)
		}
		m.see(rows.line, values)
	}
}

// A header is the first row of a CSV.
type header struct {
	line    int
	alone   bool     // it is one field, and nothing says what the separator is
	names   []string // of each field up to the last named one
	columns []string // the names that are not empty
}

func readHeader(rows *rowReader) (header, error) {
	fields, err := rows.next()
	if err != nil {
		return header{}, err
	}
	h := header{line: rows.line, alone: len(fields) == 1 && !rows.declared}
	last := -1
	for i, field := range fields {
		name := strings.TrimSpace(field)
		h.names = append(h.names, name)
		if name != "" {
			h.columns, last = append(h.columns, name), i
		}
	}
	h.names = h.names[:last+1]
	if err := checkColumns(h.columns); err != nil {
		return header{}, rows.refuse(err)
	}
	return h, nil
}

// isTitle reports whether the header is a single cell and the current row has several.
func (h header) isTitle(rows *rowReader, fields []string) bool {
	// The separator was only a guess, so the row may have been split at the wrong one, or not at all.
	if h.alone && len(fields) <= 1 && len(separatorsIn(strings.TrimSpace(string(rows.text)))) > 0 {
		return true
	}
	return len(h.columns) == 1 && strings.Join(fields[min(len(h.names), len(fields)):], "") != ""
}

// pick appends a row's values for the named columns.
func (h header) pick(values, fields []string) ([]string, error) {
	if len(fields) < len(h.names) {
		return nil, fmt.Errorf("the row has only %d of the %d fields that the header on line %d has", len(fields), len(h.names), h.line)
	}
	for i, field := range fields {
		switch {
		case i < len(h.names) && h.names[i] != "":
			values = append(values, field)
		case field == "" || i == 0: // pandas and R write row labels in an unnamed first column
		default:
			return nil, fmt.Errorf("field %d, %s, has no name in the header on line %d: "+
				"name its column, put a value that holds the separator in quotes, or remove any title above the header", i+1, quote(field), h.line)
		}
	}
	if len(values) > 1 && slices.Equal(values, h.columns) {
		return nil, errors.New("the row repeats the header, as when files are joined: remove it")
	}
	return values, nil
}

func checkColumns(columns []string) error {
	if len(columns) == 0 {
		return errors.New("the header names no column")
	}
	if _, err := checkValues(columns); err != nil {
		return fmt.Errorf("header: %w", err)
	}
	seen := make(map[string]bool)
	for _, name := range columns {
		if name == "" {
			return errors.New("a column has no name")
		}
		if seen[name] {
			return fmt.Errorf("two columns are named %s: the first row must be a header that gives each its own name", quote(name))
		}
		seen[name] = true
	}
	return nil
}
