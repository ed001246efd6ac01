// Package selector reads Zenoh selectors: a key expression, then "?" and a
// list of parameters. It parses the parameters that varve gives a meaning to,
// and evaluates none of them.
//
// Strings in results are slices of the input, and live as long as it does.
package selector

import (
	"encoding/json"
	"iter"
	"strings"
)

// Split cuts a selector at its first "?".
func Split(selector string) (key, parameters string) {
	key, parameters, _ = strings.Cut(selector, "?")
	return key, parameters
}

// With returns selector with more parameters, each "name=value", at its end.
func With(selector string, parameters ...string) string {
	for _, p := range parameters {
		switch {
		case p == "":
		case strings.Contains(selector, "?"):
			selector += ";" + p
		default:
			selector += "?" + p
		}
	}
	return selector
}

// Quote returns the form in which any key can stand as the value of _after,
// and any text as the literal of a filter.
func Quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

// Parameters is the text after the "?": items separated by ";". The separator
// is ordinary text inside a quoted value and inside a time range. Reading it
// does not allocate.
type Parameters string

// Items yields the text of each item that is not empty.
func (p Parameters) Items() iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := string(p); rest != ""; {
			var item string
			if item, rest = cutItem(rest); item != "" && !yield(item) {
				return
			}
		}
	}
}

// Get returns the value of the first item with this name. An item without "="
// has an empty value.
func (p Parameters) Get(name string) (value string, found bool) {
	for item := range p.Items() {
		if itemName, value, _ := strings.Cut(item, "="); itemName == name {
			return value, true
		}
	}
	return "", false
}

// Has reports whether an item has this name.
func (p Parameters) Has(name string) bool {
	_, found := p.Get(name)
	return found
}

// Without returns p less the items with one of these names.
func (p Parameters) Without(names ...string) Parameters {
	var kept []string
items:
	for item := range p.Items() {
		for _, name := range names {
			if Parameters(item).Has(name) {
				continue items
			}
		}
		kept = append(kept, item)
	}
	return Parameters(strings.Join(kept, ";"))
}

func cutItem(s string) (item, rest string) {
	end := strings.IndexByte(s, ';')
	if end < 0 {
		return s, ""
	}
	// from is where the search for the real separator starts.
	from := end
	if open := strings.IndexByte(s[:end], '"'); open >= 0 && followsOperator(s[:open]) {
		if length := quotedLength(s[open:]); length > 0 {
			from = open + length
		}
	} else if span, ok := strings.CutPrefix(s[:end], "_time="); ok && isHalfRange(span) {
		from = end + 1
	}
	if more := strings.IndexByte(s[from:], ';'); more >= 0 {
		return s[:from+more], s[from+more+1:]
	}
	return s, ""
}

func followsOperator(before string) bool {
	before = strings.TrimRight(before, " ")
	return before != "" && strings.IndexByte("=<>", before[len(before)-1]) >= 0
}

// isHalfRange reports whether s is the part of "[start;duration]" before the ";".
func isHalfRange(s string) bool {
	return s != "" && isBracket(s[0]) && !strings.Contains(s, "..")
}

// quotedLength returns the length of the quoted string that s starts with, or
// 0 if it does not end.
func quotedLength(s string) int {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return 0
}

func unquote(quoted string) (text string, ok bool) {
	ok = json.Unmarshal([]byte(quoted), &text) == nil
	return text, ok
}
