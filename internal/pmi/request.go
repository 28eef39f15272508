package pmi

import (
	"bytes"
	"strconv"
)

// A request holds the fields that we act on, as slices of its line. A field
// that was not sent is nil.
type request struct {
	command, version, kvsName, key, value, service, exitCode []byte
}

// parseRequest reads "cmd=NAME field=text ...". Unknown fields are ignored.
func parseRequest(line []byte) (request, error) {
	var r request
	if !bytes.HasPrefix(line, []byte("cmd=")) {
		return request{}, violation("request does not start with cmd=")
	}
	for rest := line; len(rest) > 0; rest = bytes.TrimLeft(rest, " ") {
		field, after, _ := bytes.Cut(rest, []byte{' '})
		name, text, ok := bytes.Cut(field, []byte{'='})
		if !ok {
			return request{}, violation("a field is not of the form name=value")
		}
		switch string(name) {
		case "cmd":
			if r.command != nil {
				return request{}, violation("request has two commands")
			}
			r.command = text
		case "pmi_version":
			r.version = text
		case "kvsname":
			r.kvsName = text
		case "key":
			r.key = text
		case "exitcode":
			r.exitCode = text
		// Spaces are not escaped, so free text takes the rest of the line.
		case "value":
			r.value = rest[len("value="):]
			return r, nil
		case "service":
			r.service = rest[len("service="):]
			return r, nil
		case "message", "error_msg":
			return r, nil
		}
		rest = after
	}
	return r, nil
}

// quoteRequest prepares a line for an error message. It leaves out what may be
// the value of a put, because MPICH puts uninitialised memory there.
func quoteRequest(line []byte) string {
	const limit = 80
	shown := line
	for _, marker := range []string{"cmd=put", "value="} {
		if at := bytes.Index(shown, []byte(marker)); at >= 0 {
			shown = shown[:at+len(marker)]
		}
	}
	shown = shown[:min(len(shown), limit)]
	if len(shown) < len(line) {
		return strconv.Quote(string(shown)) + "..."
	}
	return strconv.Quote(string(shown))
}
