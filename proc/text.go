package proc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// parseDecimal reads digits and nothing else. Errors call the number field.
func parseDecimal(field, text string, limit uint32) (uint32, error) {
	number, err := strconv.ParseUint(text, 10, 32)
	switch {
	case text == "":
		return 0, fmt.Errorf("%s is missing", field)
	case errors.Is(err, strconv.ErrSyntax):
		return 0, fmt.Errorf("%s %s is not a whole number", field, quote(text))
	case err != nil || number > uint64(limit):
		return 0, fmt.Errorf("%s %s is out of range (0 to %d)", field, quote(text), limit)
	}
	return uint32(number), nil
}

// cutAround returns text without prefix and suffix, and whether it had both.
func cutAround(text, prefix, suffix string) (string, bool) {
	text, opened := strings.CutPrefix(text, prefix)
	text, closed := strings.CutSuffix(text, suffix)
	return text, opened && closed
}

// quote prepares input for an error message. Input may be a whole file.
func quote(text string) string {
	const limit = 80
	if len(text) > limit {
		return strconv.Quote(text[:limit]) + "..."
	}
	return strconv.Quote(text)
}
