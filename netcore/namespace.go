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
	for chunk := range strings.SplitSeq(string(n[:len(n)-1]), "/") {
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
