package query

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/netcore/selector"
)

// field finds one value in a payload, whatever the payload's encoding says.
type field struct {
	path string // for gjson
	bare bool   // it also names a payload that is no JSON object
}

var valueField = []string{"value"}

func newField(names []string) field {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = gjson.Escape(name)
	}
	return field{path: strings.Join(escaped, "."), bare: slices.Equal(names, valueField)}
}

// find returns the field, which aliases payload.
func (f field) find(payload []byte) gjson.Result {
	text := strings.TrimSpace(binenc.Alias(payload))
	switch {
	case strings.HasPrefix(text, "{") || strings.HasPrefix(text, "["):
		return gjson.Get(text, f.path)
	case !f.bare || !utf8.ValidString(text):
		return gjson.Result{}
	case json.Valid(payload):
		return gjson.Parse(text)
	}
	return gjson.Result{Type: gjson.String, Str: text}
}

type filter struct {
	selector.Filter
	field field
}

func compileFilters(filters []selector.Filter) (compiled []filter) {
	for _, f := range filters {
		compiled = append(compiled, filter{f, newField(f.Field)})
	}
	return compiled
}

// holds is false where the field is missing. A field of another type than the
// literal is unequal to it, and neither below nor above.
func (f *filter) holds(payload []byte) bool {
	found, want := f.field.find(payload), &f.Literal
	switch {
	case !found.Exists():
		return false
	case want.Kind == selector.Number && found.Type == gjson.Number:
		return f.Op.Holds(compareNumbers(found, want))
	case want.Kind == selector.String && found.Type == gjson.String:
		return f.Op.Holds(strings.Compare(found.Str, want.Text))
	case want.Kind == selector.Bool && found.IsBool() && found.Bool() == want.Bool,
		want.Kind == selector.Null && found.Type == gjson.Null:
		return f.Op.Holds(0)
	}
	return f.Op == selector.NotEqual
}

// compareNumbers tells apart the integers that float64 cannot, such as
// timestamps in nanoseconds.
func compareNumbers(found gjson.Result, want *selector.Literal) int {
	if order := cmp.Compare(found.Num, want.Number); order != 0 || found.Raw == want.Text {
		return order
	}
	if a, err := strconv.ParseUint(strings.TrimPrefix(found.Raw, "-"), 10, 64); err == nil {
		if b, err := strconv.ParseUint(strings.TrimLeft(want.Text, "+-"), 10, 64); err == nil {
			return cmp.Compare(a, b) * cmp.Compare(found.Num, 0)
		}
	}
	return 0
}
