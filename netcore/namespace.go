package netcore

import (
	"strings"

	"github.com/varve-io/varve/netcore/keyexpr"
)

// namespace is a key prefix with its trailing "/", or empty.
type namespace string

func newNamespace(prefix string) namespace {
	if prefix == "" {
		return ""
	}
	return namespace(prefix + "/")
}

func (n namespace) wrap(key string) string {
	if n == "" {
		return key
	}
	return string(n) + key
}

// unwrap returns the part of a valid expression that lies inside the namespace.
func (n namespace) unwrap(expr string) (inner string, ok bool) {
	if inner, ok = strings.CutPrefix(expr, string(n)); ok || !keyexpr.IsWild(expr) {
		return inner, ok
	}
	// No wildcard crosses a verbatim chunk, so those of the namespace must pair up first.
	prefix := string(n)
	for ours, after, found := cutAfterVerbatim(prefix); found; ours, after, found = cutAfterVerbatim(prefix) {
		theirs, rest, paired := cutAfterVerbatim(expr)
		if !paired || !keyexpr.Intersects(ours, theirs) {
			return "", false
		}
		prefix, expr = after, rest
	}
	for chunk := range strings.FieldsFuncSeq(prefix, func(r rune) bool { return r == '/' }) {
		head, rest, _ := strings.Cut(expr, "/")
		switch {
		case head == "" || !keyexpr.Includes(head, chunk):
			return "", false
		case head == "**":
			return expr, true
		}
		expr = rest
	}
	return expr, expr != ""
}

// cutAfterVerbatim splits s after its first chunk that starts with "@".
func cutAfterVerbatim(s string) (through, after string, found bool) {
	at := strings.Index("/"+s, "/@")
	if at < 0 {
		return "", "", false
	}
	chunk, after, _ := strings.Cut(s[at:], "/")
	return s[:at+len(chunk)], after, true
}
