package influxdb

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/varve-io/varve/internal/binenc"
)

// Bounds on the fields that are made for graphs. The payload is whole in "value".
const (
	maxGraphPayload = 16 << 10
	maxGraphFields  = 32
	maxGraphName    = 64
	maxGraphText    = 64
)

// takenNames are fields and tags of every point, and InfluxDB's own words.
var takenNames = []string{"time", "kind", "timestamp", "encoding_prefix", "encoding_suffix", "base64", "value"}

// appendGraphFields adds a bare number as "number", and the members of a JSON
// object under their names. A field's type is fixed by its first point, so each
// type has names of its own: "level", "ok:bool", "state:text".
func appendGraphFields(b, payload []byte) []byte {
	text := strings.TrimSpace(binenc.Alias(payload))
	if text == "" || len(text) > maxGraphPayload || !gjson.Valid(text) {
		return b
	}
	whole := gjson.Parse(text)
	if whole.Type == gjson.Number {
		return appendField(b, "number", whole)
	}
	if !whole.IsObject() {
		return b
	}
	count := 0
	whole.ForEach(func(name, value gjson.Result) bool {
		b = appendField(b, name.Str, value)
		count++
		return count < maxGraphFields
	})
	return b
}

func appendField(b []byte, name string, value gjson.Result) []byte {
	if name == "" || len(name) > maxGraphName || !plain(name) || strings.ContainsAny(name, `\":`) {
		return b
	}
	named := func(suffix string) []byte {
		return append(append(appendEscaped(append(b, ','), name, ", ="), suffix...), '=')
	}
	switch {
	case value.Type == gjson.Number && !math.IsInf(value.Num, 0):
		suffix := ""
		if slices.Contains(takenNames, name) || name[0] == '_' || strings.HasPrefix(name, "varve") {
			suffix = ":number"
		}
		return strconv.AppendFloat(named(suffix), value.Num, 'g', -1, 64)
	case value.IsBool():
		return strconv.AppendBool(named(":bool"), value.Bool())
	case value.Type == gjson.String && len(value.Str) <= maxGraphText && plain(value.Str):
		return appendText(named(":text"), value.Str)
	}
	return b
}
