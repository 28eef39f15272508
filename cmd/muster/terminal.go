package main

import (
	"bytes"
	"io"
	"os"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

var stateColours = map[string]string{
	"up": "32", "done": "32", "running": "36", "pending": "33", "suspect": "33", "draining": "33", "failed": "31", "lost": "31", "cancelled": "2", "left": "2",
}

// screen cuts a table's lines to a terminal's width, and colours its STATE column.
type screen struct {
	out     io.Writer
	width   int
	colour  bool
	stateAt int // the column's place in a line, or -1
	line    []byte
}

// onScreen returns out as it is, unless stdout is a terminal.
func onScreen(out io.Writer) io.Writer {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 {
		return out
	}
	return &screen{out: out, width: width, colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", stateAt: -1}
}

func (s *screen) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if s.line = append(s.line, piece...); piece[len(piece)-1] == '\n' {
			if _, err := io.WriteString(s.out, s.show(string(s.line[:len(s.line)-1]))+"\n"); err != nil {
				return 0, err
			}
			s.line = s.line[:0]
		}
	}
	return len(data), nil
}

func (s *screen) show(line string) string {
	if before, _, found := strings.Cut(line, "  STATE "); found && s.stateAt < 0 {
		s.stateAt = len(before) + 2
	}
	runes := []rune(cutToWidth(line, s.width)) // columns are aligned by runes
	if !s.colour || s.stateAt < 0 || s.stateAt > len(runes) {
		return string(runes)
	}
	rest := string(runes[s.stateAt:])
	if state, _, _ := strings.Cut(rest, " "); stateColours[state] != "" {
		rest = "\x1b[" + stateColours[state] + "m" + state + "\x1b[0m" + rest[len(state):]
	}
	return string(runes[:s.stateAt]) + rest
}

func cutToWidth(line string, width int) string {
	if uniseg.StringWidth(line) <= width {
		return line
	}
	end := 0
	for letters, used := uniseg.NewGraphemes(line), 0; letters.Next(); {
		if used += letters.Width(); used >= width {
			break
		}
		_, end = letters.Positions()
	}
	return line[:end] + "…"
}
