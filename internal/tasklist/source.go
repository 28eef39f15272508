package tasklist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A source reads a file's lines, which end in LF, CRLF or CR, and names them in errors.
type source struct {
	name     string
	line     int // the number of the line last read
	scanner  *bufio.Scanner
	searched int   // bytes of the next line known to hold no line end
	tooLong  error // the cause to give for a line that overflows the scanner
}

func newSource(r io.Reader, name string, limit int, tooLong error) *source {
	// Without a byte-order mark the bytes pass unchanged, as file names must.
	text := transform.NewReader(&cappedReader{r: r, left: MaxBytes}, unicode.BOMOverride(transform.Nop))
	s := &source{name: name, scanner: bufio.NewScanner(text), tooLong: tooLong}
	s.scanner.Buffer(nil, limit)
	s.scanner.Split(s.split)
	return s
}

// next returns the next line, valid until the next call, or io.EOF.
func (s *source) next() ([]byte, error) {
	more := s.scanner.Scan()
	// The error comes first, because a failed read also yields the line that it cut short.
	switch err := s.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, s.errorAt(s.line+1, s.tooLong)
	case err != nil:
		return nil, s.errorAt(s.line+1, err)
	case !more:
		return nil, io.EOF
	}
	s.line++
	line := s.scanner.Bytes()
	if bytes.IndexByte(line, 0) >= 0 {
		return nil, s.errorAt(s.line, fmt.Errorf("%w: save the file as UTF-8 text", errNUL))
	}
	return line, nil
}

// nextFilled is next, but skips lines that hold only white space.
func (s *source) nextFilled() ([]byte, error) {
	for {
		if line, err := s.next(); err != nil || len(bytes.TrimSpace(line)) > 0 {
			return line, err
		}
	}
}

func (s *source) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := s.searched
	for end < len(data) && data[end] != '\n' && data[end] != '\r' {
		end++
	}
	rest := data[end:]
	// A CR at the end of the data may be half of a CRLF.
	if len(data) == 0 || !atEOF && (len(rest) == 0 || string(rest) == "\r") {
		s.searched = end
		return 0, nil, nil
	}
	s.searched = 0
	if bytes.HasPrefix(rest, []byte("\r\n")) {
		return end + 2, data[:end], nil
	}
	return min(end+1, len(data)), data[:end], nil
}

func (s *source) errorAt(line int, cause error) error {
	return fmt.Errorf("%s:%d: %w", s.name, line, cause)
}

// A cappedReader fails at the first byte past its limit, where io.LimitReader would drop the rest silently.
type cappedReader struct {
	r    io.Reader
	left int
}

func (c *cappedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p[:min(len(p), c.left+1)])
	if n > c.left {
		return 0, errTooManyBytes
	}
	c.left -= n
	return n, err
}
