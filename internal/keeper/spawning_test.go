package keeper

import (
	"slices"
	"strings"
	"testing"
)

func TestHostHint(t *testing.T) {
	p := &part{config: &Config{Name: "me"}}
	for hint, want := range map[string]string{
		"":                   "",
		"a:2, localhost":     "a a me",
		"n[1-2]:2":           "n1 n1 n2 n2",
		"a:1000000,b:9":      "a a a a a b",
		"a:0":                "slot count",
		"a:many":             "slot count",
		"a:2000000":          "1048576",
		"a:*":                "give a a number",
		"n[1-9999999999999]": "more than",
	} {
		names, err := p.hostsIn(hint, 5)
		if err == nil && strings.Join(names, " ") != want || err != nil && (want == "" || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v, %v; want %s", hint, names, err, want)
		}
	}
	if names, _ := p.hostsIn("a:5000,b", 5001); slices.Index(names, "b") != 5000 {
		t.Errorf("b comes at %d, and not after all of a's 5000", slices.Index(names, "b"))
	}
}
