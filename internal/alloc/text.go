package alloc

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile stops a wrong path, such as a device's, from filling memory.
const maxFile = 256 << 20

// readText reads UTF-8, or what a byte-order mark announces.
func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	var text strings.Builder
	decoded := transform.NewReader(f, encoding.BOMOverride(transform.Nop))
	if _, err := io.Copy(&text, io.LimitReader(decoded, maxFile+1)); err != nil {
		return "", err
	}
	if text.Len() > maxFile {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxFile>>20)
	}
	return text.String(), nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// eachLine calls do for each line that holds more than comments and spaces,
// and adds the place to its error.
func eachLine(path, text string, do func(line string) error) error {
	number, opened := 0, 0
	for line := range strings.SplitSeq(lineEnds.Replace(text), "\n") {
		number++
		if strings.ContainsRune(line, 0) {
			return fmt.Errorf("%s, line %d: this is not text; save it as UTF-8, or as UTF-16 with a byte-order mark", path, number)
		}
		line, opened = stripComments(line, number, opened)
		if line = strings.TrimFunc(line, isSpace); line == "" {
			continue
		}
		if err := do(line); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, number, err)
		}
	}
	if opened != 0 {
		return fmt.Errorf("%s, line %d: the /* comment is never closed", path, opened)
	}
	return nil
}

// stripComments removes the three kinds of comment that Open MPI allows.
// opened is the number of the line where an unclosed /* began, or 0.
func stripComments(line string, number, opened int) (string, int) {
	if opened == 0 && !strings.ContainsAny(line, "#/") {
		return line, 0
	}
	var kept strings.Builder
	for i := 0; i < len(line); i++ {
		switch rest := line[i:]; {
		case opened != 0:
			if strings.HasPrefix(rest, "*/") {
				opened = 0
				i++
				kept.WriteByte(' ')
			}
		case rest[0] == '#' || strings.HasPrefix(rest, "//"):
			return kept.String(), 0
		case strings.HasPrefix(rest, "/*"):
			opened = number
			i++
		default:
			kept.WriteByte(rest[0])
		}
	}
	return kept.String(), opened
}

// isSpace includes the invisible characters that come with pasted text, with
// files joined by cat (a second byte-order mark) and from DOS (Ctrl-Z).
func isSpace(r rune) bool {
	return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' || r == '\x1a'
}

func isSpaceOrComma(r rune) bool { return r == ',' || isSpace(r) }

// split is strings.FieldsFunc, except that it never cuts inside brackets.
func split(s string, separates func(rune) bool) []string {
	var fields []string
	start, inside := 0, false
	for i, r := range s {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case !inside && separates(r):
			if i > start {
				fields = append(fields, s[start:i])
			}
			start = i + len(string(r))
		}
	}
	if start < len(s) {
		fields = append(fields, s[start:])
	}
	return fields
}

// words splits at spaces, except those beside the marks that bind a value to
// its owner: "slots = 2", "4 / ash" and "ash : 4" are one word each.
func words(s string) []string {
	fields := split(s, isSpace)
	joined := fields[:0]
	for start := 0; start < len(fields); {
		end := start + 1
		for end < len(fields) && binds(fields[end-1], fields[end]) {
			end++
		}
		joined = append(joined, strings.Join(fields[start:end], ""))
		start = end
	}
	return joined
}

func binds(left, right string) bool {
	last, first := left[len(left)-1], right[0]
	switch {
	case last == '=' || last == '/' || first == '=' || first == '/':
		return true
	case first == ':': // unless it starts an IPv6 address
		return !strings.HasPrefix(right, "::") && !isIPv6(left)
	case last == ':':
		return !strings.HasSuffix(left, "::") && !strings.Contains(right, "=")
	}
	return false
}
