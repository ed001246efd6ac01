package wire

import (
	"math"
	"strconv"
	"strings"
)

// MaxSchema is the length in bytes of the longest schema.
const MaxSchema = 255

// CustomEncoding is the id of an encoding whose whole name is in its schema.
const CustomEncoding = math.MaxUint16

// Encoding describes a payload. The zero value is "zenoh/bytes".
//
//	z (id × 2 + S), [S: bytes schema]
type Encoding struct {
	ID uint16
	// Schema is opaque, and need not be UTF-8.
	Schema string
}

// Encodings that varve itself sends.
var (
	TextPlain       = Encoding{ID: 4}
	ApplicationJSON = Encoding{ID: 5}
)

var encodingNames = [...]string{
	"zenoh/bytes", "zenoh/string", "zenoh/serialized",
	"application/octet-stream", "text/plain", "application/json", "text/json", "application/cdr",
	"application/cbor", "application/yaml", "text/yaml", "text/json5",
	"application/python-serialized-object", "application/protobuf",
	"application/java-serialized-object", "application/openmetrics-text",
	"image/png", "image/jpeg", "image/gif", "image/bmp", "image/webp",
	"application/xml", "application/x-www-form-urlencoded",
	"text/html", "text/xml", "text/css", "text/javascript", "text/markdown", "text/csv",
	"application/sql", "application/coap-payload", "application/json-patch+json", "application/json-seq",
	"application/jsonpath", "application/jwt", "application/mp4", "application/soap+xml", "application/yang",
	"audio/aac", "audio/flac", "audio/mp4", "audio/ogg", "audio/vorbis",
	"video/h261", "video/h263", "video/h264", "video/h265", "video/h266",
	"video/mp4", "video/ogg", "video/raw", "video/vp8", "video/vp9",
}

var encodingIDs = func() map[string]uint16 {
	ids := make(map[string]uint16, len(encodingNames))
	for id, name := range encodingNames {
		ids[name] = uint16(id)
	}
	return ids
}()

// ParseEncoding reads "name" or "name;schema". A name that Zenoh does not list
// makes a custom encoding. The schema shares memory with text.
func ParseEncoding(text string) Encoding {
	if text == "" {
		return Encoding{}
	}
	name, schema, _ := strings.Cut(text, ";")
	if id, ok := encodingIDs[name]; ok {
		return Encoding{ID: id, Schema: schema}
	}
	return Encoding{ID: CustomEncoding, Schema: text}
}

// String returns the text form. It may share memory with the schema.
func (e Encoding) String() string {
	var name string
	switch {
	case e.ID == CustomEncoding:
		return e.Schema
	case int(e.ID) < len(encodingNames):
		name = encodingNames[e.ID]
	default:
		name = "unknown(" + strconv.Itoa(int(e.ID)) + ")"
	}
	if e.Schema == "" {
		return name
	}
	return name + ";" + e.Schema
}

func (e Encoding) isZero() bool { return e.ID == 0 && e.Schema == "" }

func (e Encoding) size() int {
	n := varintLen(uint64(e.ID) << 1)
	if e.Schema != "" {
		n += varintLen(uint64(len(e.Schema))) + len(e.Schema)
	}
	return n
}

func (e Encoding) append(b []byte) []byte {
	if e.Schema == "" {
		return AppendVarint(b, uint64(e.ID)<<1)
	}
	return AppendBytes(AppendVarint(b, uint64(e.ID)<<1|1), e.Schema)
}

func (r *reader) encoding() Encoding {
	v := r.upTo(math.MaxUint16<<1 | 1)
	e := Encoding{ID: uint16(v >> 1)}
	if v&1 != 0 {
		if e.Schema = alias(r.bytes()); len(e.Schema) > MaxSchema {
			r.fail("a schema is too long")
		}
	}
	return e
}
