package pmi

import (
	"bytes"
	"io"
)

const (
	// firstBuffer holds an init request. Most processes never speak PMI, and
	// cost no more than this.
	firstBuffer = 64
	// maxLine, which counts the newline, is well above the longest valid put.
	maxLine = 4096

	errLineTooLong = violation("line is longer than 4096 bytes")
)

// A lineReader splits a stream into lines. Unlike a bufio.Reader, it starts small.
type lineReader struct {
	source io.Reader
	buffer []byte
	unread []byte // the part of buffer that has not been returned
	err    error  // from source; reported once unread has no whole line
}

// next returns a line without its ending, valid until the next call. With
// errLineTooLong it returns the line's start, and the next call goes on from there.
func (r *lineReader) next() ([]byte, error) {
	for {
		if line, rest, whole := bytes.Cut(r.unread, []byte{'\n'}); whole {
			r.unread = rest
			return line, nil
		}
		if len(r.unread) == maxLine {
			r.unread = nil
			return r.buffer, errLineTooLong
		}
		if r.err != nil {
			return nil, connError("read PMI request", r.err)
		}
		r.fill()
	}
}

// take returns the next n bytes, whatever they are.
func (r *lineReader) take(n int) ([]byte, error) {
	taken := make([]byte, 0, n)
	for {
		some := min(n-len(taken), len(r.unread))
		if taken, r.unread = append(taken, r.unread[:some]...), r.unread[some:]; len(taken) == n {
			return taken, nil
		}
		if r.err != nil {
			return nil, connError("read PMI request", r.err)
		}
		r.fill()
	}
}

func (r *lineReader) fill() {
	switch {
	case r.buffer == nil:
		r.buffer = make([]byte, firstBuffer)
	case len(r.buffer) < maxLine:
		// The rank has spoken. From now on, any request takes one read.
		r.buffer = make([]byte, maxLine)
	}
	kept := copy(r.buffer, r.unread)
	var added int
	added, r.err = r.source.Read(r.buffer[kept:])
	r.unread = r.buffer[:kept+added]
}
