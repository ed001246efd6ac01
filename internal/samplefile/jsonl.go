package samplefile

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
)

// maxLineBytes holds the largest message of Zenoh's, 1 GiB, in base64.
const maxLineBytes = 3 << 29

// JSONWriter writes a line for each sample: the object of the REST API, with
// more members wherever that object would lose something.
//
//	kind               "delete"
//	value_base64       the payload, if "value" does not give it back exactly
//	encoding_id        with schema_base64, if "encoding" does not
//	attachment_base64
//	source             {"id", "entity", "sequence"}
type JSONWriter struct {
	w    *bufio.Writer
	line []byte
}

// NewJSONWriter returns a writer that buffers until Flush.
func NewJSONWriter(w io.Writer) *JSONWriter { return &JSONWriter{w: bufio.NewWriterSize(w, 64<<10)} }

// Flush writes what is buffered.
func (j *JSONWriter) Flush() error { return j.w.Flush() }

func (j *JSONWriter) Write(s *netcore.Sample) error {
	b, exact := samplejson.AppendExact(j.line[:0], s)
	b = b[:len(b)-1]
	if s.Kind == netcore.Delete {
		b = append(b, `,"kind":"delete"`...)
	}
	if !exact {
		b = appendBase64(b, "value", s.Payload)
	}
	if text := s.Encoding.String(); netcore.ParseEncoding(text) != s.Encoding || !utf8.ValidString(text) {
		b = appendBase64(fmt.Appendf(b, `,"encoding_id":%d`, s.Encoding.ID), "schema", []byte(s.Encoding.Schema))
		if exact {
			b = appendBase64(b, "value", s.Payload)
		}
	}
	if s.Attachment != nil {
		b = appendBase64(b, "attachment", s.Attachment)
	}
	if source := s.Source; !source.ID.IsZero() {
		b = fmt.Appendf(b, `,"source":{"id":"%v","entity":%d,"sequence":%d}`, source.ID, source.Entity, source.Sequence)
	}
	j.line = append(b, "}\n"...)
	_, err := j.w.Write(j.line)
	return err
}

func appendBase64(b []byte, name string, content []byte) []byte {
	b = append(append(append(b, `,"`...), name...), `_base64":"`...)
	return append(base64.StdEncoding.AppendEncode(b, content), '"')
}

func (r *Reader) eachJSON(visit func(*netcore.Sample, int) error) error {
	var row jsonRow
	for line, last := 1, false; !last; line++ {
		text, err := r.readLine(maxLineBytes)
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return atLine(line, err)
		}
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		if err := row.read(text, r.Encoding); err != nil {
			return atLine(line, err)
		}
		if err := visit(&row.Sample, line); err != nil {
			return err
		}
	}
	return nil
}

// readLine is ReadString with a limit. A bufio.Scanner would search a long line
// from its start after every read.
func (r *Reader) readLine(limit int) (string, error) {
	var line strings.Builder
	for {
		part, err := r.source.ReadSlice('\n')
		if line.Len()+len(bytes.TrimSuffix(part, []byte("\n"))) > limit {
			return "", fmt.Errorf("it is longer than %d MiB", limit>>20)
		}
		line.Grow(len(part)) // which doubles
		if line.Write(part); !errors.Is(err, bufio.ErrBufferFull) {
			return line.String(), err
		}
	}
}

// jsonRow is a sample being read, and the members that depend on each other.
type jsonRow struct {
	netcore.Sample
	value, encoding, encodingID gjson.Result
	exact, schema               []byte
}

func (row *jsonRow) read(text string, fallback netcore.Encoding) (err error) {
	if text[0] != '{' || !utf8.ValidString(text) || !samplejson.Valid(text) {
		return errors.New("want one whole JSON object on each line, in UTF-8")
	}
	*row = jsonRow{Sample: netcore.Sample{Payload: row.Payload[:0]}}
	gjson.Parse(text).ForEach(func(name, member gjson.Result) bool {
		if err = row.set(name.Str, &member); err != nil {
			err = fmt.Errorf("%q: %w", name.Str, err)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	switch {
	case row.encodingID.Exists():
		row.Encoding.Schema = string(row.schema)
	case row.encoding.Exists():
		row.Encoding = netcore.ParseEncoding(row.encoding.Str)
	case row.Kind == netcore.Delete:
	case row.value.Type == gjson.String || row.exact != nil:
		row.Encoding = fallback
	default:
		row.Encoding = samplejson.JSON
	}
	if err := row.readValue(); err != nil {
		return err
	}
	if row.Key == samplejson.ErrorKey && row.Timestamp.IsZero() && row.encoding.Exists() {
		return fmt.Errorf("the export is incomplete, and reports this error: %.200s", row.Payload)
	}
	return checkKey(row.Key)
}

func (row *jsonRow) set(name string, member *gjson.Result) (err error) {
	isText := member.Type == gjson.String
	switch {
	case name == "value":
		row.value = *member
	case name == "source":
		err = json.Unmarshal([]byte(member.Raw), &row.Source)
	case name == "encoding_id":
		var id uint64
		id, err = strconv.ParseUint(member.Raw, 10, 16)
		row.encodingID, row.Encoding.ID = *member, uint16(id)
	case member.Type == gjson.Null && name == "timestamp":
	case name == "key" && isText:
		row.Key = member.Str
	case name == "encoding" && isText:
		row.encoding = *member
	case name == "timestamp" && isText:
		row.Timestamp, err = hlc.ParseTimestamp(member.Str)
	case name == "kind" && isText:
		row.Kind, err = parseKind(member.Str)
	case name == "value_base64" && isText:
		row.exact, err = base64.StdEncoding.DecodeString(member.Str)
	case name == "schema_base64" && isText:
		row.schema, err = base64.StdEncoding.DecodeString(member.Str)
	case name == "attachment_base64" && isText:
		row.Attachment, err = base64.StdEncoding.DecodeString(member.Str)
	default:
		err = errors.New("not a member of an export, or not a string; want key, value, encoding, timestamp and kind")
	}
	return err
}

func (row *jsonRow) readValue() (err error) {
	switch form := samplejson.FormOf(row.Encoding); {
	case row.exact != nil:
		if row.Payload = row.exact; row.value.Type != gjson.Null && !row.valueShowsPayload() {
			return errors.New(`"value" and "value_base64" differ; remove the one that is out of date`)
		}
	case !row.value.Exists() && row.Kind == netcore.Put:
		return errors.New(`"value" is missing`)
	case row.value.Type == gjson.Null:
	case form == samplejson.AsJSON || form == samplejson.AsText && row.value.Type != gjson.String:
		row.Payload = append(row.Payload, row.value.Raw...)
	case form == samplejson.AsText || !row.encoding.Exists():
		row.Payload = append(row.Payload, row.value.Str...)
	default:
		if row.Payload, err = base64.StdEncoding.AppendDecode(row.Payload, []byte(row.value.String())); err != nil || row.value.Type != gjson.String {
			return fmt.Errorf(`"value" must be a base64 string for the encoding %v`, row.Encoding)
		}
	}
	return nil
}

// valueShowsPayload allows for a tool that has written the JSON anew.
func (row *jsonRow) valueShowsPayload() bool {
	shown := gjson.GetBytes(samplejson.Append(nil, &row.Sample), "value").Raw
	var want, got any
	return shown == row.value.Raw ||
		json.Unmarshal([]byte(shown), &want) == nil && json.Unmarshal([]byte(row.value.Raw), &got) == nil && reflect.DeepEqual(want, got)
}

func parseKind(text string) (netcore.Kind, error) {
	switch strings.ToLower(text) {
	case "", "put":
		return netcore.Put, nil
	case "delete":
		return netcore.Delete, nil
	}
	return 0, fmt.Errorf("the kind %q is neither put nor delete", text)
}
