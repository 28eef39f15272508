package alloc

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const (
	maxName  = 200     // a node's name is also a file's
	maxSlots = 1 << 20 // on one node
)

// checkName admits host names and IP addresses. It lists what is allowed, so
// that nothing a shell or an option parser would act on gets through.
func checkName(name string) error {
	if !strings.Contains(name, ":") {
		return checkWord("host name", name, "")
	}
	if !isIPv6(name) {
		return fmt.Errorf("%s is neither a host name nor an IPv6 address", quote(name))
	}
	return checkWord("address", name, ":%")
}

// checkUser allows @ for the sake of directory accounts such as kim@corp.
func checkUser(user string) error {
	if strings.Contains(user, ":") {
		return errors.New("a login cannot hold a password; use an ssh key")
	}
	return checkWord("user name", user, "@")
}

func checkWord(what, word, extra string) error {
	switch {
	case word == "":
		return fmt.Errorf("the %s is missing", what)
	case len(word) > maxName:
		return fmt.Errorf("the %s %s is longer than %d characters", what, quote(word), maxName)
	case word[0] == '-' || word[0] == '.':
		return fmt.Errorf("the %s %s cannot start with %q", what, quote(word), word[0])
	}
	for _, r := range word {
		plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || isDigit(r) || r == '.' || r == '-' || r == '_'
		if !plain && !strings.ContainsRune(extra, r) {
			return fmt.Errorf("the %s %s cannot contain %+q", what, quote(word), r)
		}
	}
	return nil
}

func isIPv6(s string) bool {
	if strings.Count(s, ":") < 2 {
		return false
	}
	_, err := netip.ParseAddr(s)
	return err == nil
}

// unbracket removes the optional brackets from an IPv6 address.
func unbracket(host string) string {
	if n := len(host); n > 2 && host[0] == '[' && host[n-1] == ']' && isIPv6(host[1:n-1]) {
		return host[1 : n-1]
	}
	return host
}

// hostKey is equal for all spellings of one name or address.
func hostKey(name string) string {
	if strings.Contains(name, ":") {
		if addr, err := netip.ParseAddr(name); err == nil {
			name = addr.String()
		}
	}
	return strings.ToLower(name)
}

// cutDomain returns a qualified name's first label. Addresses have none.
func cutDomain(name string) (short string, qualified bool) {
	short, _, qualified = strings.Cut(name, ".")
	return short, qualified && !allDigits(short) && !strings.Contains(short, ":")
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func allDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !isDigit(r) })
}

// parseNumber reads a decimal number from 1 to limit.
func parseNumber(what, text string, limit int) (int, error) {
	if text == "" {
		return 0, fmt.Errorf("the %s is missing", what)
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > limit {
		return 0, fmt.Errorf("the %s %s is not a whole number from 1 to %d", what, quote(text), limit)
	}
	return n, nil
}

func parseSlots(text string) (int, error) { return parseNumber("slot count", text, maxSlots) }

// quote shows input in a message, cut short because it may be megabytes.
func quote(s string) string {
	const limit = 64
	if len(s) > limit {
		return strconv.Quote(s[:limit]) + "..."
	}
	return strconv.Quote(s)
}
