package ledger

import (
	"iter"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// scan yields, in key order, the records that expr matches, from key "from" on.
// It seeks past the ranges that cannot match, so "a/*/7" costs about as much as
// its answer. Chunks after a "**" can only be filtered, by their keys alone.
func scan(r backends.Reader, expr, from string, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return backends.Walk(r, detail, func(records backends.Cursor, yield func(*backends.Event, error) bool) bool {
		return eachMatch(records, expr, from, yield)
	})
}

func eachMatch(records backends.Cursor, expr, from string, yield func(*backends.Event, error) bool) (finished bool) {
	if !keyexpr.IsWild(expr) {
		record := records.Find(expr)
		return record == nil || expr < from || yield(record, nil)
	}
	chunks := strings.Split(expr, "/")
	last := chunks[len(chunks)-1]
	onePerParent := !keyexpr.IsWild(last) && !slices.Contains(chunks, "**")
	walk := leaper{Cursor: records}
	for key := records.SeekKey(max(from, strings.TrimSuffix(literalHead(expr), "/"))); key != ""; {
		if keyexpr.Intersects(expr, key) {
			record := records.Record()
			if record == nil {
				return true // the cursor has the error
			}
			if !yield(record, nil) {
				return false
			}
			if onePerParent {
				key = walk.leap(key[:len(key)-len(last)-1] + pastSlash)
			} else {
				key = records.NextKey()
			}
			continue
		}
		switch next, more := skip(chunks, key); {
		case !more:
			return true
		case next == "":
			key = records.NextKey()
		default:
			key = walk.leap(next)
		}
	}
	return true
}

// leaper moves a cursor forwards. A step costs a fraction of a seek, and is
// enough where each parent has one child, as in "<random id>/state".
type leaper struct {
	backends.Cursor
	seeks int // to do before a step is tried again
}

func (l *leaper) leap(to string) (key string) {
	if l.seeks--; l.seeks < 0 {
		if key := l.NextKey(); key == "" || key >= to {
			return key
		}
		l.seeks = 16
	}
	return l.SeekKey(to)
}

// literalHead returns the text that every match of pattern starts with.
func literalHead(pattern string) string {
	if at := strings.IndexAny(pattern, "*$"); at >= 0 {
		return pattern[:at]
	}
	return pattern
}

// pastSlash sorts right after "/": key+pastSlash is above all of key's children.
const pastSlash = "0"

// skip returns the least key after key, which does not match, that could. An
// empty one means the very next; more is false if none can.
func skip(patterns []string, key string) (next string, more bool) {
	start := 0 // of the chunk of key that the pattern is for
	for _, pattern := range patterns {
		if pattern == "**" || start > len(key) {
			return "", true
		}
		parent, rest := key[:start], key[start:]
		chunk, _, hasChildren := strings.Cut(rest, "/")
		if keyexpr.Intersects(pattern, chunk) {
			start += len(chunk) + 1
			continue
		}
		head := literalHead(pattern)
		literal, started := head == pattern, strings.HasPrefix(rest, head)
		switch {
		case rest < head:
			return parent + head, true
		case started && literal && rest[len(head)] < '/':
			return parent + head + "/", true
		case started && !literal && hasChildren:
			return parent + chunk + pastSlash, true
		case started && !literal:
			return "", true
		case start == 0:
			return "", false
		}
		return key[:start-1] + pastSlash, true
	}
	return key[:start-1] + pastSlash, true // key lies below a match
}
