package tasklist

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

// savedForms returns clean text as various programs would save it.
func savedForms(clean string) map[string]string {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"clean":            clean,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"UTF-16LE":         must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"UTF-16BE":         must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"blank lines":      "\n \t\n" + clean + "\n  \n",
		"no final newline": strings.TrimSuffix(clean, "\n"),
	}
}

// endless repeats its text for ever, and counts what was read.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestReadLines(t *testing.T) {
	want := []string{"a b", `"résumé"`, "# $(x) {}", "z"}
	for name, text := range savedForms("a b\n\n\t\"résumé\" \n# $(x) {}\nz\n") {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got := tasks(t, must(ReadLines(r, "f"))); !slices.Equal(got, want) {
				t.Errorf("%s: got %q", name, got)
			}
		}
	}
	for _, line := range []string{"x", "caf\xe9\xa0", strings.Repeat("x", maxValue)} {
		for _, text := range []string{line, "\ufeff " + line + " \r\n"} {
			if got := tasks(t, must(ReadLines(strings.NewReader(text), "f"))); !slices.Equal(got, []string{line}) {
				t.Errorf("%.20q gives %.20q", text, got)
			}
		}
	}
}

func TestReadLinesRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "f: no tasks",
		"\ufeff \r\n":                           "f: no tasks",
		"a\r\n\rb\x00\n":                        "f:3: a NUL",
		"a\n" + strings.Repeat("x", maxValue+1): "f:2: a value is longer",
	} {
		_, err := ReadLines(iotest.OneByteReader(strings.NewReader(text)), "f")
		wantError(t, err, want)
	}
	_, err := ReadLines(io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(errors.New("disk gone"))), "f")
	wantError(t, err, "f:2: disk gone")
}

func TestFromValuesRefuses(t *testing.T) {
	_, err := FromValues(nil)
	wantError(t, err, "no tasks")
	_, err = FromValues([]string{"a", "\x00"})
	wantError(t, err, "values:2: a NUL")
}

func TestEndlessInput(t *testing.T) {
	for _, tt := range []struct {
		read               func(io.Reader, string) (List, error)
		start, again, want string
		most               int
	}{
		{ReadLines, "", "x", "f:1: a value is longer", maxLine},
		{ReadLines, "", "x\n", "f:10000001: more than 10000000 tasks", 2 * MaxTasks},
		{ReadCSV, "a\n", "x", "f:2: the values of one task", maxRow},
		{ReadCSV, "a\n\"", "x\n", "f:2: a quote is not closed", maxRow},
	} {
		rest := &endless{text: strings.Repeat(tt.again, 1000)}
		_, err := tt.read(io.MultiReader(strings.NewReader(tt.start), rest), "f")
		wantError(t, err, tt.want)
		if rest.read > tt.most+64<<10 {
			t.Errorf("%s: read %d bytes", tt.want, rest.read)
		}
	}
}

func TestByteLimit(t *testing.T) {
	if _, err := io.ReadAll(&cappedReader{r: strings.NewReader("abc"), left: 3}); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	_, err := io.ReadAll(&cappedReader{r: &endless{text: "\n"}, left: 3})
	wantError(t, err, "1 GiB")
	b := builder{size: MaxBytes}
	wantError(t, b.add("x"), "1 GiB")
}

func FuzzReadLines(f *testing.F) {
	for _, text := range savedForms("a\n é \n") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := ReadLines(iotest.HalfReader(strings.NewReader(text)), "f")
		if err != nil {
			return
		}
		want := tasks(t, l)
		clean := "\n" + strings.Join(want, "\n")
		if got := tasks(t, must(ReadLines(strings.NewReader(clean), "f"))); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, then %q", text, want, got)
		}
	})
}
