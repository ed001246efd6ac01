package influxdb

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/binenc"
)

// Bounds on the fields that are made for graphs. The payload is whole in "value".
const (
	maxGraphPayload = 16 << 10
	maxGraphMembers = 32 // of one payload
	maxGraphFields  = 64 // of one key, ever
	maxGraphName    = 64
	maxGraphText    = 64
)

// takenNames are fields and tags of every point, and InfluxDB's own words.
var takenNames = []string{"time", "kind", "timestamp", "encoding_prefix", "encoding_suffix", "base64", "value"}

// ownField tells the fields of every point from those for graphs.
func ownField(name string) bool {
	return slices.Contains(takenNames, name) || strings.HasPrefix(name, "varve") && !strings.Contains(name, ":")
}

// graphFields is a hash of each field's name that a measurement has got. Each
// costs the server memory, and some payloads have ids for names.
type graphFields []byte

// admit reports whether the name is among the first maxGraphFields.
func (g *graphFields) admit(name []byte) bool {
	hash := uint32(xxh3.Hash(name))
	for rest := *g; len(rest) >= 4; rest = rest[4:] {
		if binary.LittleEndian.Uint32(rest) == hash {
			return true
		}
	}
	if len(*g) >= 4*maxGraphFields {
		return false
	}
	*g = binary.LittleEndian.AppendUint32(*g, hash)
	return true
}

// graph makes the fields for graphs, and notes them in the catalog.
type graph struct {
	catalog *spool.Catalog
	// measurement is that of the latest point, and known its fields.
	measurement string
	known       graphFields
}

func (g *graph) admit(measurement, name, suffix string) bool {
	if measurement != g.measurement {
		g.measurement, g.known = measurement, slices.Clip(g.catalog.Get(fieldSpace+measurement))
	}
	before := len(g.known)
	admitted := g.known.admit(append(append(make([]byte, 0, 2*maxGraphName), name...), suffix...))
	if len(g.known) > before {
		g.catalog.Set(fieldSpace+measurement, g.known)
	}
	return admitted
}

// append adds a bare number as "number", and the members of a JSON object under
// their names. A field's type is fixed by its first point, so each type has
// names of its own: "level", "ok:bool", "state:text".
func (g *graph) append(b []byte, p *point) []byte {
	text := strings.TrimSpace(binenc.Alias(p.Payload))
	if text == "" || len(text) > maxGraphPayload || !gjson.Valid(text) {
		return b
	}
	whole := gjson.Parse(text)
	if whole.Type == gjson.Number {
		return g.appendField(b, p, "number", whole)
	}
	if !whole.IsObject() {
		return b
	}
	count := 0
	whole.ForEach(func(name, value gjson.Result) bool {
		b = g.appendField(b, p, name.Str, value)
		count++
		return count < maxGraphMembers
	})
	return b
}

func (g *graph) appendField(b []byte, p *point, name string, value gjson.Result) []byte {
	if name == "" || len(name) > maxGraphName || !plain(name) || strings.ContainsAny(name, `\":`) {
		return b
	}
	suffix := ""
	switch {
	case value.IsBool():
		suffix = ":bool"
	case value.Type == gjson.String && len(value.Str) <= maxGraphText && plain(value.Str):
		suffix = ":text"
	case value.Type != gjson.Number || math.IsInf(value.Num, 0):
		return b
	case ownField(name) || name[0] == '_':
		suffix = ":number"
	}
	if !g.admit(p.measurement, name, suffix) {
		return b
	}
	b = append(append(appendEscaped(append(b, ','), name, ", ="), suffix...), '=')
	switch value.Type {
	case gjson.Number:
		return strconv.AppendFloat(b, value.Num, 'g', -1, 64)
	case gjson.String:
		return appendText(b, value.Str)
	}
	return strconv.AppendBool(b, value.Bool())
}
