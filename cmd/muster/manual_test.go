package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The manual is generated here so that the executable does not carry the code.
var (
	updateReference = flag.Bool("update", false, "rewrite docs/commands.md")
	manDir          = flag.String("man", "", "write the man pages to this `directory`")
)

func TestCommandReference(t *testing.T) {
	const path = "../../docs/commands.md"
	want := commandReference(documentedCommands())
	if *updateReference {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Error("docs/commands.md is out of date; run `make docs`")
	}
}

func TestManPages(t *testing.T) {
	dir := cmp.Or(*manDir, t.TempDir())
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, cmd := range documentedCommands() {
		if cmd.Short == "" {
			t.Errorf("%s has no summary for its NAME section", cmd.CommandPath())
		}
		if err := os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(manPage(cmd)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// documentedCommands returns the root and all that help shows below it, parents first.
func documentedCommands() (all []*cobra.Command) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		all = append(all, cmd)
		for _, child := range subcommands(cmd) {
			visit(child)
		}
	}
	root := rootCommand(false)
	root.InitDefaultCompletionCmd()
	visit(root)
	return all
}

func subcommands(cmd *cobra.Command) (shown []*cobra.Command) {
	// Cobra's own pages for each shell repeat each other, and describe macOS.
	if cmd.Name() == "completion" {
		return nil
	}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			shown = append(shown, child)
		}
	}
	return shown
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func synopsis(cmd *cobra.Command) string {
	switch {
	case cmd.Name() == "completion":
		return cmd.CommandPath() + " bash|zsh|fish"
	case cmd.HasAvailableSubCommands():
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.UseLine()
}

// helpParagraphs splits a command's description. Indented paragraphs are laid out by hand.
func helpParagraphs(cmd *cobra.Command) []string {
	return strings.Split(strings.Trim(cmp.Or(cmd.Long, cmd.Short+"."), "\n"), "\n\n")
}

func preformatted(paragraph string) bool { return strings.Contains("\n"+paragraph, "\n ") }

func helpExample(cmd *cobra.Command) string {
	return strings.ReplaceAll("\n"+strings.Trim(cmd.Example, "\n"), "\n  ", "\n")[1:]
}

type flagHelp struct{ spelling, meaning string }

func flagsHelp(cmd *cobra.Command) (all []flagHelp) {
	add := func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" {
			return
		}
		value, meaning := pflag.UnquoteUsage(f)
		spelling := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
		if f.Shorthand != "" {
			spelling = "-" + f.Shorthand + ", " + spelling
		}
		switch f.DefValue {
		case "", "0", "0s", "false", "[]":
		default:
			meaning += " (default " + f.DefValue + ")"
		}
		all = append(all, flagHelp{spelling, meaning})
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return all
}

// markdown escapes what is not already in a code span.
func markdown(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer("*", `\*`, "<", `\<`, "$", `\$`).Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

func commandReference(commands []*cobra.Command) string {
	var page strings.Builder
	cell := strings.NewReplacer("|", `\|`, "\n", " ").Replace
	page.WriteString("# Commands\n\n`make docs` generates this page from the commands' help, which is also in `muster COMMAND --help` and `man muster-COMMAND`.\n")
	for _, cmd := range commands {
		fmt.Fprintf(&page, "\n## %s\n\n```text\n%s\n```\n", cmd.CommandPath(), synopsis(cmd))
		for _, paragraph := range helpParagraphs(cmd) {
			if preformatted(paragraph) {
				fmt.Fprintf(&page, "\n```text\n%s\n```\n", paragraph)
			} else {
				fmt.Fprintf(&page, "\n%s\n", markdown(paragraph))
			}
		}
		for i, child := range subcommands(cmd) {
			if i == 0 {
				page.WriteString("\n| Command | Purpose |\n|---|---|\n")
			}
			fmt.Fprintf(&page, "| [`%s`](#%s) | %s |\n", child.Name(), pageName(child), cell(markdown(child.Short)))
		}
		for i, f := range flagsHelp(cmd) {
			if i == 0 {
				page.WriteString("\n| Flag | Meaning |\n|---|---|\n")
			}
			fmt.Fprintf(&page, "| `%s` | %s |\n", cell(f.spelling), cell(markdown(f.meaning)))
		}
		if cmd.HasExample() {
			fmt.Fprintf(&page, "\n```sh\n%s\n```\n", helpExample(cmd))
		}
	}
	return page.String()
}

var roffRequest = regexp.MustCompile(`(?m)^\.`)

// roff escapes text, so that a command copied from the page has plain hyphens and quotes.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(text)
	return roffRequest.ReplaceAllLiteralString(text, `\&.`)
}

const manTrailer = `.SH ENVIRONMENT
.TP
.B MUSTER_DIR
The cluster directory, unless \fB\-\-dir\fR is given.
By default it is under \fI$XDG_STATE_HOME/muster\fR.
.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
A key, job or process was not found, a compare-and-set failed, or a farm has failed or cancelled tasks.
.TP
.B 124, 126, 127
A job reached its time limit, could not be executed, or named no command.
.TP
.B 125
Muster's own failure: usage, bad input, no room, no cluster, no quorum or a lost node.
.PP
Otherwise a parallel job gives the status of its first rank that failed.
`

func manPage(cmd *cobra.Command) string {
	var page strings.Builder
	name := roff(pageName(cmd))
	fmt.Fprintf(&page, ".TH %s 1 \"\" Muster \"Muster Manual\"\n.nh\n.ad l\n", strings.ToUpper(name))
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", name, roff(cmd.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n\\fB%s\\fR%s\n", roff(cmd.CommandPath()), roff(strings.TrimPrefix(synopsis(cmd), cmd.CommandPath())))
	page.WriteString(".SH DESCRIPTION\n")
	for i, paragraph := range helpParagraphs(cmd) {
		if i > 0 {
			page.WriteString(".PP\n")
		}
		if preformatted(paragraph) {
			fmt.Fprintf(&page, ".nf\n%s\n.fi\n", roff(paragraph))
		} else {
			fmt.Fprintln(&page, roff(paragraph))
		}
	}
	for i, child := range subcommands(cmd) {
		if i == 0 {
			page.WriteString(".SH COMMANDS\n")
		}
		fmt.Fprintf(&page, ".TP\n.BR %s (1)\n%s\n", roff(pageName(child)), roff(child.Short))
	}
	for i, f := range flagsHelp(cmd) {
		if i == 0 {
			page.WriteString(".SH OPTIONS\n")
		}
		fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n%s\n", roff(f.spelling), roff(f.meaning))
	}
	if cmd.HasExample() {
		fmt.Fprintf(&page, ".SH EXAMPLES\n.nf\n%s\n.fi\n", roff(helpExample(cmd)))
	}
	if cmd.HasParent() {
		fmt.Fprintf(&page, ".SH SEE ALSO\n.BR %s (1)\n", roff(pageName(cmd.Parent())))
	} else {
		page.WriteString(manTrailer)
	}
	return page.String()
}
