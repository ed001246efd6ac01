// Package keyexpr validates and matches Zenoh key expressions.
//
// An expression is a list of chunks joined by "/". The chunk "*" stands for
// one chunk, "**" for any number, and "$*" inside a chunk for any text. A
// chunk that starts with "@" is verbatim: only an identical chunk matches it.
//
// Expressions are plain strings. Every function but Validate and Canonize
// expects ones that Validate accepts.
package keyexpr

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxLen is the longest expression, in bytes, that the protocol can carry.
const MaxLen = 65535

// maxFloating bounds the chunks after a "**". Matching tries them at each place
// in a key, so its time would otherwise grow with the square of the length.
const maxFloating = 64

const (
	anyChunk  = "*"
	anyChunks = "**"
	anyText   = "$*"
)

// ErrInvalid is wrapped by every error of this package.
var ErrInvalid = errors.New("invalid key expression")

// special marks the bytes that need a second look in Validate.
var special = func() (table [256]bool) {
	for b := range table {
		table[b] = b >= utf8.RuneSelf || strings.IndexByte("*$#?", byte(b)) >= 0
	}
	return table
}()

// Validate checks that s is a key expression in canonical form.
func Validate(s string) error {
	if isPlain(s) {
		return nil
	}
	if reason := fault(s); reason != "" {
		return fmt.Errorf("%w %.200q: %s", ErrInvalid, s, reason)
	}
	return nil
}

// isPlain recognises the common case, a valid ASCII key, in one pass.
func isPlain(s string) bool {
	previous := byte('/')
	for i := range len(s) {
		b := s[i]
		if special[b] || b == '/' && previous == '/' {
			return false
		}
		previous = b
	}
	return previous != '/' && len(s) <= MaxLen
}

// fault says what is wrong with s, or returns "".
func fault(s string) string {
	switch {
	case s == "":
		return "it is empty"
	case len(s) > MaxLen:
		return fmt.Sprintf("it is longer than %d bytes", MaxLen)
	case !utf8.ValidString(s):
		return "it is not UTF-8"
	case strings.ContainsAny(s, "#?"):
		return "'#' and '?' are not allowed"
	}
	previous := ""
	for chunk := range strings.SplitSeq(s, "/") {
		switch {
		case chunk == "":
			return "it has a leading, trailing or double '/'"
		case chunk == anyChunk || chunk == anyChunks:
			if previous == anyChunks {
				return "write '**/**' as '**', and '**/*' as '*/**'"
			}
		case chunk == anyText || strings.Contains(chunk, anyText+anyText):
			return "write '$*$*' as '$*', and a lone '$*' as '*'"
		default:
			for text := range strings.SplitSeq(chunk, anyText) {
				if strings.ContainsAny(text, "*$") {
					return "inside a chunk, '*' and '$' may only appear together, as '$*'"
				}
			}
		}
		previous = chunk
	}
	if _, floating, _ := strings.Cut(s, anyChunks); strings.Count(floating, "/") > maxFloating {
		return fmt.Sprintf("more than %d chunks follow a '**'", maxFloating)
	}
	return ""
}

// Canonize rewrites redundant wildcards, so that equal expressions are equal
// strings, and validates the result.
func Canonize(s string) (string, error) {
	if isPlain(s) {
		return s, nil
	}
	var chunks []string
	for chunk := range strings.SplitSeq(s, "/") {
		for strings.Contains(chunk, anyText+anyText) {
			chunk = strings.ReplaceAll(chunk, anyText+anyText, anyText)
		}
		if chunk == anyText {
			chunk = anyChunk
		}
		last := len(chunks) - 1
		switch open := last >= 0 && chunks[last] == anyChunks; {
		case open && chunk == anyChunks:
		case open && chunk == anyChunk:
			chunks = append(chunks[:last], anyChunk, anyChunks)
		default:
			chunks = append(chunks, chunk)
		}
	}
	canon := strings.Join(chunks, "/")
	if err := Validate(canon); err != nil {
		return "", err
	}
	return canon, nil
}

// IsWild reports whether s has a wildcard.
func IsWild(s string) bool { return strings.IndexByte(s, '*') >= 0 }

func isVerbatim(chunk string) bool { return chunk != "" && chunk[0] == '@' }

// first splits off the first chunk. No chunk is empty, so an empty rest means
// that there are no more.
func first(s string) (chunk, rest string) {
	if i := strings.IndexByte(s, '/'); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

// last splits off the last chunk.
func last(s string) (chunk, rest string) {
	if i := strings.LastIndexByte(s, '/'); i >= 0 {
		return s[i+1:], s[:i]
	}
	return s, ""
}
