// Package fault holds the errors that keep their meaning across the log and
// the network.
package fault

import (
	"errors"
	"fmt"
)

// Code is a kind of error that callers branch on. It is its own sentinel:
// errors.Is(err, fault.NotFound). The numbers are stored and sent.
type Code uint8

// The kinds of error.
const (
	Other       Code = iota
	NotFound         // no such key, job, process or node
	Conflict         // a compare-and-set lost, or the state forbids the request
	Invalid          // the request itself is wrong
	Compacted        // the history that a watch needs is gone
	NoQuorum         // no head took the request, so it had no effect
	Unknown          // the request may or may not have taken effect
	NotHead          // asked of a daemon that does not lead; it had no effect
	Unreachable      // the peer could not be reached, or stopped answering
	Forgotten        // the request is older than the remembered results
	Evicted          // the node was declared lost or replaced
	Damaged          // stored output fails its checksum
)

var codeText = [...]string{
	"error", "not found", "conflict", "invalid request", "compacted", "no quorum",
	"outcome unknown", "not the head", "unreachable", "request forgotten", "node evicted", "damaged",
}

func (c Code) Error() string {
	if int(c) >= len(codeText) {
		return codeText[Other]
	}
	return codeText[c]
}

// Errorf returns an error of this kind with a message for the user.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// Error is an error as it is stored and sent.
type Error struct {
	Code    Code   `codec:"c"`
	Message string `codec:"m"`
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the error's Code.
func (e *Error) Unwrap() error { return e.Code }

// From flattens err for sending, keeping its message and its kind.
func From(err error) *Error {
	flat := &Error{Message: err.Error()}
	errors.As(err, &flat.Code)
	return flat
}
