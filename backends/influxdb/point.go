package influxdb

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// A point has zenohd's tag "kind" and its five fields, and these:
//
//	varve          field: empty, or in base64 all of the event but its payload,
//	               where zenohd's fields cannot tell it
//	varve_record   field, on a point that was its key's record: the position
//	varve_only     tag "record", on a point that is not history
//	varve_tie      tag, on a point that shares its nanosecond with another
const (
	// The types are spelled out, since another program's field of the same name,
	// in any shard, would otherwise decide them and hide ours.
	columns = `"kind"::tag,"varve_only"::tag,"varve_tie"::tag,"timestamp"::string,"encoding_prefix"::integer,` +
		`"encoding_suffix"::string,"base64"::boolean,"value"::string,"varve"::string,"varve_record"::integer`

	kindPut    = "PUT"
	kindDelete = "DEL"
	// kindNone marks a key that has no record any more.
	kindNone = "NONE"

	recordOnly  = `"varve_only"='record'`
	historyOnly = `"varve_only"=''`
	// samplesOnly leaves out the points of a program that shares the measurement.
	samplesOnly = `("kind"::tag='` + kindPut + `' OR "kind"::tag='` + kindDelete + `')`

	// rootName is zenohd's measurement for the key that equals the prefix.
	rootName = "@@none_key@@"
	// maxPlainName is the longest key that is its own measurement.
	maxPlainName = 1024
)

// point is an event as InfluxDB holds it.
type point struct {
	*backends.Event
	measurement string
	onlyRecord  bool
	tie         string
	// record is the position at which it became the record, or zero.
	record uint64
	none   bool
	// foreign says that zenohd wrote it, and at is its time.
	foreign bool
	at      int64
}

func (p *point) kind() string {
	switch {
	case p.none:
		return kindNone
	case p.Kind == backends.Put:
		return kindPut
	}
	return kindDelete
}

// plain reports whether text comes back from InfluxDB as it went in.
func plain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func (d *database) measurementOf(key string) string {
	name, ok := d.storage.Strip(key)
	switch {
	case ok && name == "":
		return rootName
	case ok && name != rootName && name[0] != '_' && len(name) <= maxPlainName && plain(name) && !strings.ContainsAny(name, `\"=`):
		return name
	}
	return fmt.Sprintf("%s%x", hashedPrefix, sha256.Sum256([]byte(key)))
}

// keyOf is the inverse of measurementOf, for a name that is not hashed.
func (d *database) keyOf(measurement string) string {
	if measurement == rootName {
		return d.storage.StripPrefix
	}
	return d.storage.Unstrip(measurement)
}

// tieOf tells apart the timestamps within one nanosecond.
func tieOf(t hlc.Timestamp) string { return fmt.Sprintf("%d/%s", t.Time%8, t.ID) }

func appendEscaped(b []byte, text, special string) []byte {
	for {
		at := strings.IndexAny(text, special)
		if at < 0 {
			return append(b, text...)
		}
		b, text = append(append(b, text[:at]...), '\\', text[at]), text[at+1:]
	}
}

func appendText(b []byte, text string) []byte {
	return append(appendEscaped(append(b, '"'), text, `"\`), '"')
}

// lineWriter makes lines of the line protocol.
type lineWriter struct {
	*database
	// graph is nil to leave out the fields for graphs.
	graph *graph
	// The latest encoding, its text, and whether the text tells all of it.
	encoding     backends.Encoding
	encodingText string
	exact, known bool
}

// append writes every field, since a point that replaces another keeps those
// that it leaves out.
func (w *lineWriter) append(b []byte, p *point) []byte {
	if !w.known || w.encoding != p.Encoding {
		w.encoding, w.encodingText, w.known = p.Encoding, w.storage.FormatEncoding(p.Encoding), true
		if !plain(w.encodingText) {
			w.encodingText = ""
		}
		w.exact = w.encodingText != "" && w.storage.ParseEncoding(w.encodingText) == p.Encoding
	}
	b = append(append(appendEscaped(b, p.measurement, ", "), ",kind="...), p.kind()...)
	if p.onlyRecord {
		b = append(b, ",varve_only=record"...)
	}
	if p.tie != "" {
		b = append(append(b, ",varve_tie="...), p.tie...)
	}
	b = append(p.Timestamp.Append(append(b, ` timestamp="`...)), `",encoding_prefix=`...)
	b = appendText(append(strconv.AppendUint(b, uint64(p.Encoding.ID), 10), "i,encoding_suffix="...), w.encodingText)
	if text := binenc.Alias(p.Payload); plain(text) {
		b = appendText(append(b, ",base64=f,value="...), text)
	} else {
		b = append(base64.StdEncoding.AppendEncode(append(b, `,base64=t,value="`...), p.Payload), '"')
	}
	b = append(b, `,varve="`...)
	if !w.exact || p.Kind != backends.Put || !p.Base.IsZero() || p.Attachment != nil || !p.Source.ID.IsZero() || strings.HasPrefix(p.measurement, ownPrefix) {
		rest := *p.Event
		rest.Payload = nil
		b = base64.StdEncoding.AppendEncode(b, spool.AppendEvent(nil, &rest))
	}
	if b = append(b, '"'); p.record > 0 {
		b = append(strconv.AppendUint(append(b, ",varve_record="...), p.record, 10), 'i')
	}
	if w.graph != nil && p.Kind == backends.Put && p.measurement != wildcardMeasurement {
		b = w.graph.append(b, p)
	}
	return append(strconv.AppendInt(append(b, ' '), p.Timestamp.Time.UnixNano(), 10), '\n')
}

// readPoint returns a nil Event for a row that is no sample at all.
func (d *database) readPoint(r *row) (p point, err error) {
	kind, measurement := r.text("kind"), r.measurement
	if kind != kindPut && kind != kindDelete && kind != kindNone || !r.has("timestamp") {
		return p, nil
	}
	p = point{
		Event: new(backends.Event), measurement: measurement, onlyRecord: r.text("varve_only") != "", tie: r.text("varve_tie"),
		record: uint64(r.integer("varve_record")), none: kind == kindNone, foreign: !r.has("varve"), at: r.integer("time"),
	}
	if rest := r.text("varve"); rest != "" {
		var encoded []byte
		if encoded, err = base64.StdEncoding.DecodeString(rest); err == nil {
			*p.Event, err = spool.DecodeEvent(encoded)
		}
	} else {
		p.Key, p.Encoding.ID = d.keyOf(measurement), uint16(r.integer("encoding_prefix"))
		if text := r.text("encoding_suffix"); text != "" {
			p.Encoding = d.storage.ParseEncoding(strings.Clone(text))
		}
		if kind == kindDelete {
			p.Kind = backends.Purge // zenohd's delete erases what came before
		}
		p.Timestamp, err = hlc.ParseTimestamp(r.text("timestamp"))
	}
	if !r.flag("base64") {
		p.Payload = []byte(r.text("value"))
	} else if err == nil {
		p.Payload, err = base64.StdEncoding.DecodeString(r.text("value"))
	}
	if err != nil {
		err = fmt.Errorf("%w: the point of %q at %d does not decode: %w", backends.ErrCorrupt, measurement, p.at, err)
	}
	return p, err
}
