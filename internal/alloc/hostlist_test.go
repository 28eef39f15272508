package alloc

import (
	"slices"
	"strings"
	"testing"
)

type hostlistCase struct {
	Name, Expr string
	Want       []string
	Error      bool
}

func TestHostlistCases(t *testing.T) {
	for _, c := range loadCases[hostlistCase](t, "hostlist.json") {
		if got, err := ExpandHostlist(c.Expr); (err != nil) != c.Error || !slices.Equal(got, c.Want) {
			t.Errorf("%s: got %q, %v; want %q", c.Name, got, err, c.Want)
		}
	}
}

func TestExpandHostlist(t *testing.T) {
	for expr, want := range map[string]string{
		"n[9-10],n[001-2]": "n9 n10 n001 n002",
		"n[1, 3]":          "n1 n3",
		"[::1],::2":        "::1 ::2",
		"":                 "!no hosts",
		"n[1-]":            "!not a number or a range",
		"n[1-9/2]":         "!not a number or a range",
		"n1]":              "!has no [",
		"-n[1-2]":          "!cannot start",
		"n[1-2];x":         "!cannot contain ';'",

		strings.Repeat("n", 199) + "[9-10]": "!longer than",
	} {
		got, err := ExpandHostlist(expr)
		expect(t, strings.Join(got, " "), err, want)
	}
}

func TestHugeHostlistIsRefusedUnexpanded(t *testing.T) {
	for _, expr := range []string{
		"n[1-1000000000]", "a[1-1000]b[1-1000]c[1-1000]", "a[1-1000000],b[1-1000000]",
		"n[" + strings.Repeat("0-999999999999999999,", 20) + "1]",
	} {
		allocs := testing.AllocsPerRun(1, func() {
			_, err := ExpandHostlist(expr)
			expect(t, "", err, "!more than 1048576 hosts")
		})
		if allocs > 1000 {
			t.Errorf("%s took %v allocations", expr, allocs)
		}
	}
}

func TestFoldHostlist(t *testing.T) {
	for _, want := range []string{
		"n[01-64],login", "n[8-11,3,3,04]", "n[098-101]", "a1,b1,a2", "r1n[1-2],r2n[1-2]", "n1-ib,n2-ib", "::1,::2",
	} {
		names, err := ExpandHostlist(want)
		expect(t, FoldHostlist(names), err, want)
	}
	expect(t, FoldHostlist(nil), nil, "")
}

func FuzzHostlist(f *testing.F) {
	for _, c := range loadCases[hostlistCase](f, "hostlist.json") {
		f.Add(c.Expr)
	}
	f.Fuzz(func(t *testing.T, expr string) {
		names, err := ExpandHostlist(expr)
		if err != nil || len(names) > 10_000 {
			return
		}
		for _, name := range names {
			checkSafe(t, name)
		}
		folded := FoldHostlist(names)
		if again, err := ExpandHostlist(folded); err != nil || !slices.Equal(again, names) {
			t.Fatalf("%q folds to %q, which gives %q, %v", names, folded, again, err)
		}
	})
}
