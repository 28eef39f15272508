package tasklist

import (
	"slices"
	"strings"
	"testing"
)

func TestReadCSVSavedForms(t *testing.T) {
	want := []string{"é|1", "two\n\nlines|say \"hi\", twice"}
	for name, text := range savedForms("a,b\né,1\n\"two\n\nlines\",\"say \"\"hi\"\", twice\"\n") {
		l := csvList(text)
		if got := tasks(t, l); !slices.Equal(got, want) || !slices.Equal(l.Columns, []string{"a", "b"}) {
			t.Errorf("%s: got %q under %q", name, got, l.Columns)
		}
	}
}

// Each text gives a header and rows, separated here by "/".
var csvCases = map[string]string{
	"a;b\n1,5;2\n":                    "a|b/1,5|2",
	"a\tb\tc\n\t2\t\n":                "a|b|c/|2|",
	"a\tb\n1\t \"x y\"\n":             "a|b/1|x y",
	"a,\tb\n1,\t2\n":                  "a|b/1|2",
	"\"a;x\",b\n1,2\n":                "a;x|b/1|2",
	"sep=;\na,x;b\n1;2\n":             "a,x|b/1|2",
	"\"sep=|\"\na|b\n1|2\n":           "a|b/1|2",
	"sep=\t\na\tb\n1\t2\n":            "a|b/1|2",
	"sep=,\na\n1;2\n":                 "a/1;2",
	",,,\na,b\n,,,\n1,2\n , \n":       "a|b/1|2",
	"a,b,,\n1,2,,\n3,4\n5,6,,,\n":     "a|b/1|2/3|4/5|6",
	"a,,b\n1,,2\n":                    "a|b/1|2",
	",a,b\n0,1,2\n":                   "a|b/1|2",
	" a , b \n 1 , \" 2 \"\n":         "a|b/1| 2 ",
	"a,b\n\"1\" , \"2\"\t\n":          "a|b/1|2",
	"a,b,c\n\"1\n \", 2 ,\" 3\"\n":    "a|b|c/1\n |2| 3",
	"a\n\"x,y\"\n#z\n":                "a/x,y/#z",
	"a,A\n1,\n":                       "a|A/1|",
	"a,b\n\"x \"\" , \"\" y\" , z \n": "a|b/x \" , \" y|z",
}

func TestReadCSV(t *testing.T) {
	for text, want := range csvCases {
		l, err := ReadCSV(strings.NewReader(text), "f")
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := strings.Join(l.Columns, "|") + "/" + strings.Join(tasks(t, l), "/"); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestReadCSVRefuses(t *testing.T) {
	wide := "a,b,c,d,e,f,g,h,i\n" + strings.Repeat(strings.Repeat("x", maxValue)+",", 9)
	for text, want := range map[string]string{
		"":                        "f: no tasks",
		"a,b\n,\n":                "f:1: no tasks below the header",
		"a,b\n\"1\n\",2\n\n3\n":   "f:5: the row has only 1 of the 2",
		"a,b\n1,2\n1,2,3\n":       `f:3: field 3, "3", has no name`,
		"a,,b\n1,2,3\n":           `f:2: field 2, "2", has no name`,
		"a,b, a\n1,2,3\n":         `f:1: two columns are named "a"`,
		"a,b;c\n1,2;3\n":          "f:1: the header has both ',' and ';'",
		"a,b\tc\n1,2\n":           `f:1: the header has both ',' and '\t'`,
		"a,b\n1,2\n\"3,4\n5,6\n":  "f:3: a quote is not closed",
		"a,b\n\"1\"x,2\n":         "f:2: a quote is not closed, or text follows",
		"a,b\n\"1\" \"x\",2\n":    "f:2: a quote is not closed, or text follows",
		"a,b\n\"1\n\",5\" disk\n": "f:3: a quote in the middle",
		"Runs\n\na,b\n1,2\n":      "f:1: this looks like a title",
		"Runs,,\na,b,c\n1,2,3\n":  "f:1: this looks like a title",
		"Runs\na;b\n1;2\n":        "f:1: this looks like a title",
		"Runs\na\tb\n1\t2\n":      "f:1: this looks like a title",
		"Runs\n\"a\";\"b\"\n":     "f:1: this looks like a title",
		"Runs\nof May\na;b\n":     "f:1: this looks like a title",
		"Runs, May\na,b,c\n":      "remove any title",
		"a,b\n1,2\na,b\n3,4\n":    "f:3: the row repeats the header",
		"a,b\n1,caf\xe9\n":        "f:2: the text is not UTF-8",
		"a,b\n1,\x00\n":           "f:2: a NUL",
		wide:                      "f:2: the values of one task",
	} {
		_, err := ReadCSV(strings.NewReader(text), "f")
		wantError(t, err, want)
	}
}

func FuzzReadCSV(f *testing.F) {
	for text := range csvCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := ReadCSV(strings.NewReader(text), "f")
		if err == nil {
			tasks(t, l)
		} else if !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

// FuzzCSVValue checks that quotes carry any value through unchanged.
func FuzzCSVValue(f *testing.F) {
	f.Add(" a,\"b\" ;\n\t")
	f.Fuzz(func(t *testing.T, value string) {
		value = strings.NewReplacer("\r", "", "\x00", "").Replace(strings.ToValidUTF8(value, "?"))
		quoted := ` "` + strings.ReplaceAll(value, `"`, `""`) + `" `
		for _, separator := range []string{",", ";", "\t"} {
			l := csvList(strings.Join([]string{"a", "b", "c\n" + quoted, "x", quoted}, separator))
			if got := l.Values(0); !slices.Equal(got, []string{value, "x", value}) {
				t.Errorf("%q with %q gives %q", value, separator, got)
			}
		}
	})
}
