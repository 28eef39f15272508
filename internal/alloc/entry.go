package alloc

import (
	"errors"
	"fmt"
	"strings"
)

const maxPort = 65535

// A counting is how an entry says how many slots it wants.
type counting uint8

const (
	bare    counting = iota // ash
	added                   // ash:4 or 4/ash, which may be repeated
	stated                  // ash slots=4, which Open MPI allows once for a host
	allOfIt                 // ash:* or ash:auto
)

// An entry is one line of a hostfile or one item of --host.
type entry struct {
	hosts    pattern
	user     string
	port     int
	slots    int // 0 unless added or stated
	counting counting
}

// parseEntry reads [@groups/][N/][user@]host[:N], which covers the dialects of
// Open MPI, MPICH and GNU parallel. They never conflict, so a file may mix them.
func parseEntry(word string) (entry, error) {
	var e entry
	login, err := e.cutParallelPrefix(word)
	if err != nil {
		return e, err
	}
	if at := strings.LastIndexByte(login, '@'); at >= 0 {
		e.user, login = login[:at], login[at+1:]
		if err := checkUser(e.user); err != nil {
			return e, err
		}
	}
	if login == ":" { // GNU parallel's name for this host
		login = "localhost"
	}
	host, err := e.cutColonSuffix(login)
	switch {
	case err != nil:
		return e, err
	case strings.Contains(host, "="):
		return e, fmt.Errorf("expected a host name, not %s", quote(host))
	case allDigits(host):
		return e, fmt.Errorf("%s is a number, not a host name; write a count as HOST:N", quote(host))
	}
	e.hosts, err = parsePattern(host)
	return e, err
}

// cutParallelPrefix drops GNU parallel's host groups and takes its count.
func (e *entry) cutParallelPrefix(word string) (login string, err error) {
	if strings.HasPrefix(word, "@") {
		var ok bool
		if _, word, ok = strings.Cut(word, "/"); !ok {
			return "", errors.New("a host group needs a host, as in @gpu/4/HOST")
		}
	}
	count, login, ok := strings.Cut(word, "/")
	if !ok || strings.ContainsAny(count, "[:") { // that slash is not a count's
		return word, nil
	}
	e.counting = added
	if e.slots, err = parseSlots(count); err != nil {
		return "", fmt.Errorf("in N/HOST, %w", err)
	}
	return login, nil
}

// cutColonSuffix takes MPICH's count. In an entry that GNU parallel's N/ has
// already counted, the number is what it is there: the ssh port.
func (e *entry) cutColonSuffix(login string) (host string, err error) {
	colon := strings.LastIndexByte(login, ':')
	if colon < 0 || colon < strings.LastIndexByte(login, ']') || isIPv6(login) {
		return login, nil
	}
	host, number := login[:colon], login[colon+1:]
	switch {
	case strings.Contains(host, ":") && unbracket(host) == host:
		err = fmt.Errorf("%s is not HOST:N, an IPv6 address or [ADDRESS]:N", quote(login))
	case e.counting == added:
		e.port, err = parseNumber("port", number, maxPort)
	default:
		err = e.setCount(number, added)
	}
	return host, err
}

func (e *entry) setCount(text string, how counting) (err error) {
	if e.counting != bare {
		return errors.New("the slot count is given twice")
	}
	if text == "*" || strings.EqualFold(text, "auto") {
		e.counting = allOfIt
		return nil
	}
	e.counting = how
	e.slots, err = parseSlots(text)
	return err
}

// setOptions applies the KEY=VALUE words that follow a host in a hostfile.
func (e *entry) setOptions(options []string) (err error) {
	limit := 0
	for _, option := range options {
		key, value, ok := strings.Cut(option, "=")
		if !ok {
			return strayWord(option)
		}
		switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
		case "slots", "cpu", "count":
			err = e.setCount(value, stated)
		case "max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max":
			limit, err = parseNumber("max_slots", value, maxSlots)
		case "user", "username", "user_name":
			e.user, err = value, checkUser(value)
		case "port":
			e.port, err = parseNumber("port", value, maxPort)
		case "ifhn", "binding": // MPICH's; they say nothing about which nodes there are
		default:
			err = fmt.Errorf("unknown keyword %s; use slots, max_slots, user or port", quote(key))
		}
		if err != nil {
			return err
		}
	}
	switch {
	case limit == 0:
	case e.slots > limit:
		return fmt.Errorf("max_slots=%d is below the %d slots", limit, e.slots)
	case e.slots == 0:
		e.slots, e.counting = limit, stated
	}
	return nil
}

func strayWord(word string) error {
	switch {
	case allDigits(word):
		return fmt.Errorf("unexpected %s after the host; write a count as slots=N", quote(word))
	case strings.HasPrefix(word, "-"):
		return fmt.Errorf("unexpected %s; ssh options belong in ~/.ssh/config", quote(word))
	}
	return fmt.Errorf("unexpected %s; write one host on a line, and then only KEY=VALUE", quote(word))
}
