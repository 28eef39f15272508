package tasklist

import (
	"strings"
	"testing"
)

func TestParseArray(t *testing.T) {
	for text, want := range map[string]string{
		"7":                   "7",
		"0-2":                 "0 1 2",
		"1-12:5":              "1 6 11",
		"1,4,10-14:2":         "1 4 10 12 14",
		" 1 - 5 : 2 , 9 ":     "1 3 5 9",
		"3,3":                 "3 3",
		"008-010,9":           "008 009 010 9",
		"08-100:46":           "08 54 100",
		"9-010":               "009 010",
		"9223372036854775807": "9223372036854775807",

		"0-9223372036854775807:9223372036854775807": "0 9223372036854775807",
	} {
		if got := strings.Join(tasks(t, must(ParseArray(text))), " "); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	if l := must(ParseArray("1-10000000")); l.Len() != MaxTasks || l.Values(MaxTasks - 1)[0] != "10000000" {
		t.Errorf("the largest array is %+v", l)
	}
}

func TestParseArrayRefuses(t *testing.T) {
	for text, want := range map[string]string{
		" ":                     "no tasks",
		"5-1":                   "descending",
		"1-5:0":                 "step is 0",
		"1-100%4":               "--max-running",
		"1-9223372036854775808": "too large",
		"0-9223372036854775807": "more than 10000000 tasks",
		"1-10000000,1":          "more than 10000000 tasks",
		"1,,2":                  "FIRST-LAST",
		"-3":                    "FIRST-LAST",
		"1..3":                  "FIRST-LAST",
		"1:10":                  "FIRST-LAST",
		"1 2":                   "FIRST-LAST",
		strings.Repeat("0", 65): "padded",
	} {
		_, err := ParseArray(text)
		wantError(t, err, want)
	}
}

func FuzzParseArray(f *testing.F) {
	f.Add("1,4,010-20:2")
	f.Add("9223372036854775800-9223372036854775807:3")
	f.Fuzz(func(t *testing.T, text string) {
		l, err := ParseArray(text)
		if err != nil || l.Len() > 1000 {
			return
		}
		values := strings.Join(tasks(t, l), ",")
		if again := strings.Join(tasks(t, must(ParseArray(values))), ","); again != values {
			t.Errorf("%q gives %q, which gives %q", text, values, again)
		}
	})
}
