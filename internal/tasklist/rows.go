package tasklist

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxRow bounds the text of a CSV row. It leaves the largest task room for quotes and separators.
const maxRow = 4 * maxTaskBytes

// A rowReader splits CSV text into rows of fields.
//
// It hands encoding/csv one row's text at a time. That bounds what an unclosed quote can swallow,
// and lets the header choose the separator.
type rowReader struct {
	src       *source
	separator rune // 0 until a "sep=" line or the header settles it
	declared  bool // by a "sep=" line

	line     int    // where the current row starts
	text     []byte // the current row, each line ending in LF
	unpadded []byte // text as the parser gets it

	input  bytes.Reader
	parser *csv.Reader
}

func newRowReader(r io.Reader, name string) *rowReader {
	rows := &rowReader{src: newSource(r, name, maxRow, errLongTask)}
	rows.parser = csv.NewReader(&rows.input)
	rows.parser.FieldsPerRecord = -1
	rows.parser.ReuseRecord = true
	return rows
}

// next returns the next row that is not empty, valid until the next call, or io.EOF.
func (r *rowReader) next() ([]string, error) {
	for {
		if err := r.gather(); err != nil {
			return nil, err
		}
		if r.separator == 0 {
			if r.separator, r.declared = declaredSeparator(string(r.text)); r.declared {
				continue
			}
			var err error
			if r.separator, err = headerSeparator(string(r.text)); err != nil {
				return nil, r.refuse(err)
			}
		}
		fields, err := r.parse()
		if err != nil || slices.ContainsFunc(fields, func(f string) bool { return f != "" }) {
			return fields, err
		}
	}
}

// gather reads the lines of one row: up to the first line end outside quotes.
// If a quote stays open it returns what it has, and the parser says what is wrong.
func (r *rowReader) gather() error {
	line, err := r.src.nextFilled()
	if err != nil {
		return err
	}
	r.line, r.text = r.src.line, r.text[:0]
	for quotes := 0; ; {
		if !utf8.Valid(line) {
			return r.src.errorAt(r.src.line, errors.New(`the text is not UTF-8: save the file as "CSV UTF-8"`))
		}
		r.text = append(append(r.text, line...), '\n')
		if quotes += bytes.Count(line, []byte{'"'}); quotes%2 == 0 || len(r.text) > maxRow {
			return nil
		}
		if line, err = r.src.next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// parse splits the gathered row into fields.
func (r *rowReader) parse() ([]string, error) {
	r.unpadded = appendUnpadded(r.unpadded[:0], r.text, byte(r.separator))
	r.input.Reset(r.unpadded)
	r.parser.Comma = r.separator
	fields, err := r.parser.Read()
	if err != nil {
		return nil, r.explain(err)
	}
	return fields, nil
}

// appendUnpadded appends a row without the white space around its fields. Once they are parsed,
// that cannot be told from white space inside quotes, which stays.
func appendUnpadded(dst, row []byte, separator byte) []byte {
	start, quoted := 0, false
	for i, c := range row {
		if c == '"' {
			quoted = !quoted
		} else if c == separator && !quoted {
			dst = append(append(dst, bytes.TrimSpace(row[start:i])...), c)
			start = i + 1
		}
	}
	return append(append(dst, bytes.TrimSpace(row[start:])...), '\n')
}

func (r *rowReader) explain(err error) error {
	const fix = `put the whole value in quotes, and write a quote inside it as ""`
	var broken *csv.ParseError
	switch {
	case !errors.As(err, &broken):
		return r.refuse(err)
	case errors.Is(err, csv.ErrBareQuote):
		return r.src.errorAt(r.line+broken.Line-broken.StartLine, errors.New("a quote in the middle of a value: "+fix))
	default:
		// The parser notices a missing quote only lines later, so name the row's start.
		return r.refuse(errors.New("a quote is not closed, or text follows the closing quote: " + fix))
	}
}

// refuse returns an error about the current row.
func (r *rowReader) refuse(cause error) error { return r.src.errorAt(r.line, cause) }

// declaredSeparator reads Excel's "sep=;" line, which a spreadsheet may have quoted or padded with separators.
func declaredSeparator(row string) (rune, bool) {
	rest, ok := strings.CutPrefix(strings.ToLower(strings.TrimLeft(row, `" `)), "sep=")
	if !ok || !strings.ContainsAny(rest[:1], ",;\t|:") || strings.Trim(rest[1:], rest[:1]+",\" \t\n") != "" {
		return 0, false
	}
	return rune(rest[0]), true
}

// headerSeparator returns the one separator that a header uses; a comma if it has none.
func headerSeparator(row string) (rune, error) {
	switch found := separatorsIn(row); len(found) {
	case 0:
		return ',', nil
	case 1:
		return found[0], nil
	default:
		return 0, fmt.Errorf("the header has both %q and %q, so the separator is unclear: "+
			`put the names in quotes, or add a first line such as "sep=%c"`, found[0], found[1], found[0])
	}
}

// separatorsIn lists the usual separators that a row has outside quotes.
func separatorsIn(row string) []rune {
	var bare strings.Builder
	for i, piece := range strings.Split(row, `"`) {
		if i%2 == 1 {
			piece = "q"
		}
		bare.WriteString(piece)
	}
	text := bare.String()
	var found []rune
	for _, c := range ",;" {
		if strings.ContainsRune(text, c) {
			found = append(found, c)
		}
	}
	// A tab beside a comma or semicolon only lines up the columns.
	for field := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' || c == ';' }) {
		if len(found) > 0 {
			field = strings.TrimSpace(field)
		}
		if strings.Contains(field, "\t") {
			return append(found, '\t')
		}
	}
	return found
}
