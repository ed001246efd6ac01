// Package samplejson writes samples as the JSON objects of zenohd's REST API.
package samplejson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/netcore"
)

// maxNesting is encoding/json's limit.
const maxNesting = 10_000

// Valid reports whether text is JSON. The faster of two validators recurses with
// no limit, so it sees only what cannot nest deeply.
func Valid(text string) bool {
	if len(text) > maxNesting && strings.Count(text, "[")+strings.Count(text, "{") > maxNesting {
		return json.Valid([]byte(text))
	}
	return gjson.Valid(text)
}

// Contains is strings.ContainsAny for a few ASCII characters. A vectorised
// search for each is several times faster than one loop for all.
func Contains(text, characters string) bool {
	for i := range len(characters) {
		if strings.IndexByte(text, characters[i]) >= 0 {
			return true
		}
	}
	return false
}

// ErrorKey is the key of an entry that reports an error.
const ErrorKey = "ERROR"

// The encodings whose payloads are shown as they are. With a schema they are not.
var (
	JSON = netcore.ParseEncoding("application/json")
	Text = netcore.ParseEncoding("text/plain")

	textJSON    = netcore.ParseEncoding("text/json")
	textJSON5   = netcore.ParseEncoding("text/json5")
	zenohString = netcore.ParseEncoding("zenoh/string")
)

// Form is how a payload is shown, if it is valid in that form.
type Form uint8

// The forms.
const (
	AsBase64 Form = iota
	AsText
	AsJSON
)

// FormOf returns the form for an encoding.
func FormOf(encoding netcore.Encoding) Form {
	switch encoding {
	case JSON, textJSON, textJSON5:
		return AsJSON
	case Text, zenohString:
		return AsText
	}
	return AsBase64
}

// Append appends {"key", "value", "encoding", "timestamp"} to b, on one line.
func Append(b []byte, s *netcore.Sample) []byte {
	b, _ = AppendExact(b, s)
	return b
}

// AppendExact is Append, and reports whether the payload follows from the value
// and the encoding. It does not where white space was dropped, for instance.
func AppendExact(b []byte, s *netcore.Sample) (_ []byte, exact bool) {
	b = AppendString(append(b, `{"key":`...), s.Key)
	b, exact = appendValue(append(b, `,"value":`...), s.Payload, FormOf(s.Encoding))
	b = AppendString(append(b, `,"encoding":`...), s.Encoding.String())
	if s.Timestamp.IsZero() {
		return append(b, `,"timestamp":null}`...), exact
	}
	return append(s.Timestamp.Append(append(b, `,"timestamp":"`...)), `"}`...), exact
}

// AppendReply is Append for a reply, in which a delete would otherwise look
// like an empty value: it adds "kind":"delete".
func AppendReply(b []byte, s *netcore.Sample) []byte {
	if b = Append(b, s); s.Kind == netcore.Delete {
		b = append(b[:len(b)-1], `,"kind":"delete"}`...)
	}
	return b
}

func appendValue(b, payload []byte, form Form) (_ []byte, exact bool) {
	switch {
	case len(payload) == 0:
		return append(b, "null"...), true
	case form == AsBase64 || !utf8.Valid(payload):
	case form == AsText:
		return appendQuoted(b, payload), true
	case !Contains(binenc.Alias(payload), " \t\r\n") && Valid(binenc.Alias(payload)):
		return append(b, payload...), string(payload) != "null"
	default:
		if out := bytes.NewBuffer(b); json.Compact(out, payload) == nil {
			return out.Bytes(), out.Len() == len(b)+len(payload)
		}
	}
	return append(base64.StdEncoding.AppendEncode(append(b, '"'), payload), '"'), form == AsBase64
}

// AppendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(b []byte, s string) []byte {
	if !utf8.ValidString(s) {
		s = string([]rune(s))
	}
	return appendQuoted(b, s)
}

func appendQuoted[T string | []byte](b []byte, s T) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b, start = append(b, s[start:i]...), i+1
		switch c {
		case '"', '\\':
			b = append(b, '\\', c)
		case '\n':
			b = append(b, `\n`...)
		default:
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
	}
	return append(append(b, s[start:]...), '"')
}
