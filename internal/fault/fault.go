// Package fault gives varve's error replies one form, "varve: KIND: MESSAGE",
// so that a client can tell them from an application's and branch on the kind.
package fault

import (
	"errors"
	"fmt"
	"strings"

	"github.com/varve-io/varve/backends"
)

const prefix = "varve: "

// Kind is a class of failure. It is an error, for use with errors.Is.
type Kind string

// The kinds.
const (
	// Invalid: the request is malformed, and asking again will not help.
	Invalid Kind = "invalid"
	// Denied: the asker may not do this.
	Denied Kind = "denied"
	// TooLarge: a key or value is beyond a limit.
	TooLarge Kind = "too large"
	// Unavailable: too few replicas answered, or a volume is down.
	Unavailable Kind = "unavailable"
	// Full: there is no room on a disk.
	Full Kind = "disk full"
	// Failed: any other failure.
	Failed Kind = "failed"
)

var kinds = []Kind{Invalid, Denied, TooLarge, Unavailable, Full, Failed}

func (k Kind) Error() string { return string(k) }

// Errorf returns an error of this kind whose text is just the message.
func (k Kind) Errorf(format string, args ...any) error {
	return &kindError{kind: k, error: fmt.Errorf(format, args...)}
}

type kindError struct {
	error
	kind Kind
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }

// KindOf classifies err, which may also wrap an error of package backends.
func KindOf(err error) Kind {
	if kind, ok := errors.AsType[Kind](err); ok {
		return kind
	}
	switch {
	case errors.Is(err, backends.ErrTooLarge):
		return TooLarge
	case errors.Is(err, backends.ErrFull):
		return Full
	case errors.Is(err, backends.ErrUnavailable), errors.Is(err, backends.ErrClosed):
		return Unavailable
	}
	return Failed
}

// Text returns the payload of the error reply for err.
func Text(err error) []byte {
	return []byte(prefix + string(KindOf(err)) + ": " + err.Error())
}

// Parse returns the error that Text encoded, or nil if payload is not ours.
func Parse(payload []byte) error {
	for _, kind := range kinds {
		if message, ok := strings.CutPrefix(string(payload), prefix+string(kind)+": "); ok {
			return kind.Errorf("%s", message)
		}
	}
	return nil
}
