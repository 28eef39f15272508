package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// alignedRows is how many rows share their column widths, which bounds memory.
const alignedRows = 10000

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

func printJSON[T any](value T) error { return newEncoder(os.Stdout).Encode(value) }

// table says how to show a list of T to a person.
type table[T any] struct {
	header string // tab-separated
	row    func(T) []string
	stale  func(T) bool
	// instead, if set, picks the table to use by the first item.
	instead func(T) table[T]
}

// print writes items as they come, as a table or a JSON array.
func (t table[T]) print(items iter.Seq2[T, error], asJSON bool) error {
	return t.write(os.Stdout, items, asJSON)
}

func (t table[T]) write(w io.Writer, items iter.Seq2[T, error], asJSON bool) error {
	out := bufio.NewWriterSize(w, 64<<10)
	var lines io.Writer = out
	if t.header != "" { // sentences and keys are not cut
		lines = onScreen(out)
	}
	columns := columns{out: lines}
	encoder := newEncoder(out)
	n, stale := 0, false
	for item, err := range items {
		if t.instead != nil {
			t = t.instead(item)
		}
		switch {
		case err != nil:
			return cmp.Or(columns.flush(), out.Flush(), err)
		case asJSON && n == 0:
			_ = out.WriteByte('[') // out keeps its first error
		case asJSON:
			_ = out.WriteByte(',')
		case n == 0 && t.header != "":
			columns.add(strings.Split(t.header, "\t"))
		case n%alignedRows == 0:
			err = columns.flush()
		}
		if asJSON {
			err = encoder.Encode(item)
		} else if err == nil {
			columns.add(t.row(item))
		}
		if err != nil {
			return err
		}
		n, stale = n+1, stale || t.stale != nil && t.stale(item)
	}
	switch {
	case asJSON && n == 0:
		fmt.Fprintln(out, "[]")
	case asJSON:
		fmt.Fprintln(out, "]")
	case n == 0 && t.header != "":
		columns.add(strings.Split(t.header, "\t"))
	}
	err := cmp.Or(columns.flush(), out.Flush())
	if stale && !asJSON {
		noteStale()
	}
	return err
}

func noteStale() { note("stale: no head is in reach, so this is the daemon's own copy") }

// columns aligns rows. text/tabwriter would take longer over a million than fetching them does.
type columns struct {
	out    io.Writer
	rows   [][]string
	widths []int // in runes
}

func (c *columns) add(cells []string) {
	for i, cell := range cells {
		if cells[i] = cmp.Or(printable(cell), "-"); i == len(c.widths) {
			c.widths = append(c.widths, 0)
		}
		c.widths[i] = max(c.widths[i], utf8.RuneCountInString(cells[i]))
	}
	c.rows = append(c.rows, cells)
}

func (c *columns) flush() error {
	var line []byte
	for _, cells := range c.rows {
		line = line[:0]
		for i, cell := range cells {
			line = append(line, cell...)
			for pad := c.widths[i] + 2 - utf8.RuneCountInString(cell); pad > 0 && i < len(cells)-1; pad-- {
				line = append(line, ' ')
			}
		}
		line = append(line, '\n')
		if _, err := c.out.Write(line); err != nil {
			return err
		}
	}
	c.rows, c.widths = c.rows[:0], c.widths[:0]
	return nil
}

// printable quotes text that would break a line or command a terminal.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// all presents a list that is already here as one that streams.
func all[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			var none T
			yield(none, err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func number[T ~int | ~uint32 | ~uint64](n T) string { return strconv.FormatInt(int64(n), 10) }

// optional shows a number that may not be known yet.
func optional[T ~int | ~uint32](n *T) string {
	if n == nil {
		return ""
	}
	return number(*n)
}
