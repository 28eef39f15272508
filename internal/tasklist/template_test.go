package tasklist

import (
	"strings"
	"testing"
)

func TestTemplateOfLines(t *testing.T) {
	for text, want := range map[string]string{
		"":                  "",
		"{}":                "d/{#}.txt",
		"{#}-{/}{#}":        "7-{#}.txt7",
		"{{}} {{#}} {{/.}}": "{} {#} {/.}",
		"{{{}}}":            "{{}}",
		`{"n":{#}}`:         `{"n":7}`,
		"${ {#} }{ {#}":     "${ {#} }{ 7",
		"${x} ${ {#}":       "${x} ${ 7",
	} {
		if got := must(Compile(text, nil)).Expand(7, []string{"d/{#}.txt"}); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	if tmpl := must(Compile("{name} {{name}}", nil)); tmpl.Expand(0, nil) != "{name} {{name}}" {
		t.Error("a word in braces is not literal without columns")
	}
}

func TestTemplateOfColumns(t *testing.T) {
	columns, values := []string{"id", "ID", "Größe (mm)", "2024"}, []string{"{ID}", "b", "c", "d"}
	for text, want := range map[string]string{
		"{id}{ID}":               "{ID}b",
		"{größe (MM)} {2024}":    "c d",
		"{{id}} {{print}} {{}}":  "{id} {print} {}",
		"{print {ID}}":           "{print b}",
		"{{Id}} {{a,b}} {{ID}x}": "{Id} {{a,b}} {bx}",
	} {
		if got := must(Compile(text, columns)).Expand(0, values); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"${id}", "${#}", "${x:-{id}}", "{print $1}", `{"a": 1}`, "{a,b}", "{1..3}", "x{3}", "{ id }", "{no such}", "}{"} {
		if tmpl := must(Compile(text, columns)); tmpl.Varies() || tmpl.Expand(0, values) != text {
			t.Errorf("%q is not literal", text)
		}
	}
	for text, want := range map[string]string{
		"{}":       "name one of {id}, {ID}, {Größe (mm)}, {2024}",
		"{/.}":     "which column",
		"{Id}":     "{id} or {ID}",
		"{my-é_1}": "the columns are {id}, {ID}, {Größe (mm)}, {2024}; write {{my-é_1}}",
	} {
		_, err := Compile(text, columns)
		wantError(t, err, want)
	}
}

func TestPathPlaceholders(t *testing.T) {
	tmpl := must(Compile("{.}|{/}|{//}|{/.}", []string{"only"}))
	for value, want := range map[string]string{
		"a/b.tar.gz": "a/b.tar|b.tar.gz|a|b.tar",
		"./a.d/b":    "./a.d/b|b|./a.d|b",
		"b.c":        "b|b.c|.|b",
		"/b":         "/b|b|/|b",
		"a//b/":      "a//b/||a|",
		"/":          "/||/|",
	} {
		if got := tmpl.Expand(0, []string{value}); got != want {
			t.Errorf("%q gives %q, want %q", value, got, want)
		}
	}
}

func TestTemplateUses(t *testing.T) {
	for text, want := range map[string][2]bool{"x": {}, "{{}}": {}, "{#}": {false, true}, "{//}": {true, true}} {
		tmpl := must(Compile(text, nil))
		if got := [2]bool{tmpl.UsesValue(), tmpl.Varies()}; got != want {
			t.Errorf("%q: UsesValue and Varies are %v", text, got)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("{a}{{a}}${a}{#}{/.}{", "x/{}.y")
	f.Fuzz(func(t *testing.T, text, value string) {
		for _, columns := range [][]string{nil, {"a"}, {"a", "b c"}} {
			tmpl, err := Compile(text, columns)
			if err != nil {
				if columns == nil {
					t.Fatalf("%q is refused without columns: %v", text, err)
				}
				continue
			}
			got := tmpl.Expand(1, []string{value, value})
			if !tmpl.UsesValue() && got != tmpl.Expand(1, nil) {
				t.Errorf("%q depends on its value", text)
			}
			if !tmpl.Varies() && !strings.Contains(text, "{{") && got != text {
				t.Errorf("literal %q gives %q", text, got)
			}
		}
	})
}
