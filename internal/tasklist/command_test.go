package tasklist

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"
)

func TestCommand(t *testing.T) {
	lines, array, table := must(FromValues([]string{"a {}"})), must(ParseArray("5")), csvList("x,y\n1,2\n")
	for _, tt := range []struct {
		list         List
		argv, output string
		shell        bool
		want         string // the arguments and the output path
		refusal      string
	}{
		{list: lines, argv: "cp {} d", want: "cp|a {}|d>"},
		{list: lines, argv: "wc {#} {{}}", output: "o/{}", want: "wc|0|{}|a {}>o/a {}"},
		{list: lines, argv: "ignored", shell: true, want: "/bin/sh|-c|a {}>"},
		{list: array, argv: "true", want: "true>"},
		{list: table, argv: "run {y}", want: "run|2>"},
		{list: table, argv: "run", output: "{x}", want: "run>1"},
		{list: table, argv: "run {#}", refusal: "uses no column of the CSV: the columns are {x}, {y}"},
		{list: table, argv: "run {z}", refusal: "{z} names no column"},
		{list: table, argv: "run {x}", output: "{z}", refusal: "output path"},
		{list: table, shell: true, refusal: "lines"},
		{list: lines, refusal: "no command"},
	} {
		shape := tt.list.Shape()
		c, err := NewCommand(strings.Fields(tt.argv), tt.output, &shape, tt.shell)
		if tt.refusal != "" {
			wantError(t, err, tt.refusal)
			continue
		}
		values := tt.list.Values(0)
		if got := strings.Join(must(c, err).Argv(0, values), "|") + ">" + c.Output(0, values); got != tt.want {
			t.Errorf("%q gives %q, want %q", tt.argv, got, tt.want)
		}
	}
}

func TestCheckOutputs(t *testing.T) {
	for _, tt := range []struct {
		output  string
		values  []string
		refusal string
	}{
		{"", []string{"a", "a"}, ""},
		{"out", []string{"a"}, ""},
		{"{#}", []string{"a", "a", "a"}, ""},
		{"o/{}", numbered(50_000), ""},
		{"o/{}", append(numbered(50_000), "v777"), "tasks 777 and 50000"},
		{"out", []string{"a", "b", "c"}, "tasks 0 and 1"},
		{"{#}/../x", []string{"a", "b"}, "tasks 0 and 1"},
		{"o/{}", []string{"a", "b", "./a"}, "tasks 0 and 2"},
		{"{/.}", []string{"a/x.c", "b/x.h"}, "put {#}"},
		{"{#}{}", slices.Concat([]string{"a", "1x"}, slices.Repeat([]string{"x"}, 10)), "tasks 1 and 11"},
		{"{/}", []string{"a", "b/"}, "task 1 is empty"},
	} {
		l := must(FromValues(tt.values))
		err := must(NewCommand([]string{"true"}, tt.output, &l, false)).CheckOutputs(&l)
		if tt.refusal != "" {
			wantError(t, err, tt.refusal)
		} else if err != nil {
			t.Errorf("%q: %v", tt.output, err)
		}
	}
}

func TestDigest(t *testing.T) {
	values := []string{"a b"}
	command := func(output string, argv ...string) *Command {
		return must(NewCommand(argv, output, &List{Kind: Array}, false))
	}
	c := command("out/{#}", "echo", "{}")
	digest := c.Digest(3, values)
	if got := hex.EncodeToString(digest[:]); got != "cfa36078bd7131851f37bf1bd5a583fc" {
		t.Errorf("the digest is now %s, so named farms would rerun their tasks", got)
	}
	if command("out/3", "echo", "a b").Digest(9, nil) != digest {
		t.Error("the digest depends on more than the expanded text")
	}
	for i, other := range []*Command{
		command("out/3", "echo", "a", "b"),
		command("out/3", "echoa", " b"),
		command("out/3", "echo", "a b", ""),
		command("", "echo", "a b", "out/3"),
	} {
		if other.Digest(3, values) == digest {
			t.Errorf("command %d has the same digest", i)
		}
	}
	if n := testing.AllocsPerRun(100, func() { c.Digest(3, values) }); n > 0 {
		t.Errorf("Digest allocates %v times", n)
	}
}

func BenchmarkMillionTasks(b *testing.B) {
	text := strings.Join(numbered(1_000_000), "\n")
	l := must(ReadLines(strings.NewReader(text), "f"))
	c := must(NewCommand([]string{"gzip", "-9"}, "out/{}.txt", &l, false))
	for name, run := range map[string]func(){
		"ReadLines":    func() { must(ReadLines(strings.NewReader(text), "f")) },
		"ReadCSV":      func() { csvList(text) },
		"Validate":     func() { must(0, l.Validate()) },
		"CheckOutputs": func() { must(0, c.CheckOutputs(&l)) },
		"Digest": func() {
			for task, values := range l.All() {
				c.Digest(task, values)
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
