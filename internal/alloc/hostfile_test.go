package alloc

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestHostfile(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb\nA":                               "a=2 b=0",
		"a CPU=2 username=kim port=2222":        "kim@a=2,port2222",
		"a slots=auto\nb max-slots=3":           "a=0 b=3",
		"a // x\n/* b\nc */ d /* e */ slots=2":  "a=0 d=2",
		"n[1,3] slots=2":                        "n1=2 n3=2",
		"a:2 ifhn=a-ib binding=user:0,1":        "a=2",
		"2/:\n@gpu/a\n4/kim@corp@b:2222\n3/::1": "localhost=2 a=0 kim@corp@b=4,port2222 ::1=3",
		"[::1]:2\n2001:db8:: slots=3\n::1:4":    "::1=2 2001:db8::=3 ::1:4=0",

		"a\r\n\r\nb slot=2":       `!hosts, line 3: unknown keyword "slot"`,
		"a slots=1\nA slots=1":    "!line 2: the slots of A were already set",
		"a:2 slots=2":             "!given twice",
		"a slots=0":               "!from 1 to",
		"a 4":                     "!slots=N",
		"a,b":                     "!cannot contain ','",
		"kim@a\nlee@a":            "!line 2: a is given two users",
		"kim:word@a":              "!cannot hold a password",
		"2/ssh -p 99 a":           "!~/.ssh/config",
		"@gpu":                    "!needs a host",
		"a\n/* b":                 "!line 2: the /* comment",
		"1:2:3:4:5:6:7:8:4":       "![ADDRESS]:N",
		"a\x00\n\x00":             "!not text",
		"a:1048576\na:1":          "!add up to more",
		"n[1-1000000000] slots=2": "!line 1: ",
	} {
		got, err := parseHostfile("hosts", text, nil)
		expect(t, show(got.Nodes), err, want)
	}
}

func TestHostfileAsPeopleSaveIt(t *testing.T) {
	const clean = "# café\nash slots=2 max_slots=4\nbirch:3\n4/cedar\nelm\n"
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"byte-order marks": "\ufeff" + replace("birch", "\ufeffbirch"),
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"Latin-1 comment":  replace("é", "\xe9"),
		"keyword case":     replace("max_slots", "MAX_SLOTS", "slots", "Slots"),
		"spacing":          replace(" ", "\t ", "=", " = ", ":", " : ", "/", " / ", "\n", " \n\n  "),
		"no-break spaces":  replace(" ", "\u00a0"),
		"no final newline": strings.TrimSpace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readHostfile(tempFile(t, text), nil)
			expect(t, show(got.Nodes), err, "ash=2 birch=3 cedar=4 elm=0")
		})
	}
}

func TestUnsafeNamesAreRefused(t *testing.T) {
	names := []string{"-v", "-v@a", "kim@-v", "2/-v", "..", "2/a/b", "fe80::1%a;b", "[fe80::1%$x]:2"}
	for _, r := range ";&|<>()$`\\\"'*?!~{}^%\x01\x1b\x7fé" {
		names = append(names, "a"+string(r)+"b", "a"+string(r)+"b@c")
	}
	for _, name := range names {
		if got, err := parseHostfile("hosts", name, nil); err == nil {
			t.Errorf("a hostfile of %q gave %s", name, show(got.Nodes))
		}
		if got, err := parseHostList(name, "--host", nil, false); err == nil {
			t.Errorf("--host %q gave %s", name, show(got.Nodes))
		}
	}
}

var safeWord = regexp.MustCompile(`^[\w:@][\w.:%@-]{0,199}$`)

func checkSafe(t *testing.T, word string) {
	t.Helper()
	if !safeWord.MatchString(word) {
		t.Fatalf("%q is not safe as an argument", word)
	}
}

func FuzzHostfile(f *testing.F) {
	for _, c := range loadCases[allocationCase](f, "allocation.json") {
		f.Add(c.Files["hosts"] + c.Hosts)
	}
	f.Add("2/kim@[::1]:22 /* x */\nn[1-3] : 2\nrank 0=a slot=0:1")
	f.Fuzz(func(t *testing.T, text string) {
		_ = eachLine("ranks", text, func(line string) error {
			_, _, _ = parseRankLine(line)
			return nil
		})
		file, _ := parseHostfile("hosts", text, nil)
		flag, _ := parseHostList(text, "--host", newPool(file.Nodes, "hosts"), false)
		for _, n := range slices.Concat(file.Nodes, flag.Nodes) {
			checkSafe(t, n.Name)
			if n.User != "" {
				checkSafe(t, n.User)
			}
			if n.Slots < 0 || n.Slots > maxSlots {
				t.Fatalf("%s has %d slots", n.Name, n.Slots)
			}
		}
		if !strings.Contains(text, "\r") {
			dos, _ := parseHostfile("hosts", strings.ReplaceAll(text, "\n", " \r\n"), nil)
			if !slices.Equal(dos.Nodes, file.Nodes) {
				t.Fatalf("%s became %s with CRLF", show(file.Nodes), show(dos.Nodes))
			}
		}
	})
}
