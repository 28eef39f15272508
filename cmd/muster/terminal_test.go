package main

import (
	"io"
	"strings"
	"testing"
)

func TestScreenCutsLinesAndColoursOnlyTheStateColumn(t *testing.T) {
	const table = "NAME  STATE  COMMAND\ndone  lost   echo failed up\nétés  up     日本語日本語\n"
	for colour, want := range map[bool]string{
		false: "NAME  STATE  COMMAND\ndone  lost   echo f…\nétés  up     日本語…\n",
		true:  "NAME  STATE  COMMAND\ndone  \x1b[31mlost\x1b[0m   echo f…\nétés  \x1b[32mup\x1b[0m     日本語…\n",
	} {
		var out strings.Builder
		s := &screen{out: &out, width: 20, colour: colour, stateAt: -1}
		for _, piece := range []string{table[:25], table[25:]} {
			if _, err := io.WriteString(s, piece); err != nil {
				t.Fatal(err)
			}
		}
		if out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}
