package tasklist

import (
	"fmt"
	"strconv"
	"strings"
)

// quote quotes the user's text for a message, cut short if it is long.
func quote(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}

// listColumns writes columns as the placeholders that name them.
func listColumns(columns []string) string {
	const most = 50
	list := "{" + strings.Join(columns[:min(len(columns), most)], "}, {") + "}"
	if len(columns) > most {
		return fmt.Sprintf("%s and %d more", list, len(columns)-most)
	}
	return list
}
