package proc

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

func wantError(t *testing.T, input string, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%q: got error %v, want one with %q", input, err, cause)
	}
}

func TestNameSpellings(t *testing.T) {
	for _, tc := range []struct {
		name              Name
		dotted, bracketed string
	}{
		{Name{}, "0.0", "[[0,0],0]"},
		{Name{1, 5}, "1.5", "[[0,1],5]"},
		{Name{651100161, 3}, "651100161.3", "[[9935,1],3]"},
		{Name{0xFFFFFFFD, 0xFFFFFFFD}, "4294967293.4294967293", "[[65535,65533],4294967293]"},
		{Name{1, RankWildcard}, "1.*", "[[0,1],WILDCARD]"},
		{Name{JobWildcard, 2}, "*.2", "[[WILDCARD],2]"},
		{Name{JobInvalid, RankInvalid}, "$.$", "[[INVALID],INVALID]"},
	} {
		if d, b := tc.name.String(), tc.name.Bracketed(); d != tc.dotted || b != tc.bracketed {
			t.Errorf("got %s and %s, want %s and %s", d, b, tc.dotted, tc.bracketed)
		}
		for _, text := range []string{tc.dotted, tc.bracketed} {
			if got, err := ParseName(text); got != tc.name || err != nil {
				t.Errorf("ParseName(%q) = %v, %v", text, got, err)
			}
		}
	}
}

func TestParseNameErrors(t *testing.T) {
	for text, cause := range map[string]string{
		"":                  "want JOB.RANK",
		"7":                 "want JOB.RANK",
		"1.":                "rank is missing",
		".1":                "job is missing",
		"x.1":               `job "x" is not a whole number`,
		"1.-1":              `rank "-1" is not a whole number`,
		"+1.1":              "not a whole number",
		"1.2.3":             "not a whole number",
		"1.2 ":              "not a whole number",
		"1.WILDCARD":        "not a whole number",
		"1.4294967294":      "out of range",
		"99999999999.1":     "out of range",
		"[[0,1],5":          "want [[FAMILY,JOB],RANK]",
		"[0,1]":             "want [[FAMILY,JOB],RANK]",
		"[[1],5]":           "not of the form [FAMILY,JOB]",
		"[[0,1],*]":         "not a whole number",
		"[[65536,1],0]":     `job family "65536" is out of range (0 to 65535)`,
		"[[0,65536],0]":     "out of range",
		"[[65535,65534],0]": "reserved",
	} {
		_, err := ParseName(text)
		wantError(t, text, err, cause)
	}
}

func TestParseJobID(t *testing.T) {
	for text, want := range map[string]JobID{"7": 7, "[0,7]": 7, "[1,2]": 65538, "70000": 70000} {
		if got, err := ParseJobID(text); got != want || err != nil {
			t.Errorf("ParseJobID(%q) = %d, %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{
		"": "missing", "*": "not a whole number", "1.0": "not a whole number",
		"[0,7": "closing", "[7]": "not of the form", "4294967295": "out of range",
	} {
		_, err := ParseJobID(text)
		wantError(t, text, err, cause)
	}
}

func TestCompareAndMatch(t *testing.T) {
	for _, tc := range []struct {
		a, b    Name
		order   int
		matches bool
	}{
		{Name{1, 2}, Name{1, 2}, 0, true},
		{Name{1, 2}, Name{1, 3}, -1, false},
		{Name{1, 9}, Name{2, 0}, -1, false},
		{Name{1, 2}, Name{1, RankWildcard}, -1, true},
		{Name{2, 2}, Name{1, RankWildcard}, 1, false},
		{Name{JobWildcard, 2}, Name{1, RankWildcard}, 1, true},
		{Name{1, RankInvalid}, Name{1, RankWildcard}, 1, false},
		{Name{JobInvalid, 0}, Name{JobInvalid, 0}, 0, false},
	} {
		if tc.a.Compare(tc.b) != tc.order || tc.b.Compare(tc.a) != -tc.order {
			t.Errorf("%v against %v: want order %d", tc.a, tc.b, tc.order)
		}
		if tc.a.Matches(tc.b) != tc.matches || tc.b.Matches(tc.a) != tc.matches {
			t.Errorf("%v against %v: want Matches = %v", tc.a, tc.b, tc.matches)
		}
	}
}

func TestURI(t *testing.T) {
	for text, addrs := range map[string][]string{
		"0.3":                                     nil,
		"0.3;tcp://127.0.0.1:4000":                {"127.0.0.1:4000"},
		"0.3;tcp://10.0.0.1,10.0.1.1:7":           {"10.0.0.1:7", "10.0.1.1:7"},
		"0.3;tcp://10.0.0.1:7;tcp://10.0.1.1:8":   {"10.0.0.1:7", "10.0.1.1:8"},
		"0.3;tcp://10.0.0.1:7;tcp6://[::1,::2]:7": {"10.0.0.1:7", "[::1]:7", "[::2]:7"},
	} {
		want := URI{Name: Name{0, 3}}
		for _, addr := range addrs {
			want.Addrs = append(want.Addrs, netip.MustParseAddrPort(addr))
		}
		if got := want.String(); got != text {
			t.Errorf("got %s, want %s", got, text)
		}
		if got, err := ParseURI(text); !reflect.DeepEqual(got, want) || err != nil {
			t.Errorf("ParseURI(%q) = %v, %v", text, got, err)
		}
	}
}

func TestParseURIErrors(t *testing.T) {
	for text, cause := range map[string]string{
		"tcp://localhost:1":        "process name",
		"0.3;":                     "not of the form",
		"0.3;tcp://127.0.0.1":      "not of the form",
		"0.3;tcp6://[::1]":         "not of the form",
		"0.3;udp://127.0.0.1:1":    `unknown scheme "udp"`,
		"0.3;tcp://ash:1":          `"ash" is not an IPv4 address`,
		"0.3;tcp://::1:1":          "not an IPv4 address",
		"0.3;tcp6://[10.0.0.1]:1":  "not an IPv6 address",
		"0.3;tcp6://::1:1":         "brackets",
		"0.3;tcp://10.0.0.1:65536": "out of range",
	} {
		_, err := ParseURI(text)
		wantError(t, text, err, cause)
	}
}

func FuzzParseName(f *testing.F) {
	for _, seed := range []string{"1.5", "*.$", "[[9935,1],3]", "[[WILDCARD],INVALID]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParseName(text)
		if err != nil {
			return
		}
		for _, spelled := range []string{name.String(), name.Bracketed()} {
			if again, err := ParseName(spelled); again != name || err != nil {
				t.Fatalf("%q became %q and then %v, %v", text, spelled, again, err)
			}
		}
	})
}

func FuzzParseURI(f *testing.F) {
	f.Add("0.3;tcp4://10.0.0.1,10.0.1.1:7;tcp6://[fe80::1%eth0,::ffff:1.2.3.4]:7")
	f.Fuzz(func(t *testing.T, text string) {
		uri, err := ParseURI(text)
		if err != nil {
			return
		}
		if again, err := ParseURI(uri.String()); !reflect.DeepEqual(again, uri) || err != nil {
			t.Fatalf("%q became %q and then %v, %v", text, uri, again, err)
		}
	})
}
