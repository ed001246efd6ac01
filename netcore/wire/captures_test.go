package wire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/varve-io/varve/internal/must"
)

// fields is a message as the captures describe it.
type fields = map[string]any

type capturedBatch struct {
	Dir, Hex    string
	PlainHex    string `json:"plain_hex"`
	Messages    []fields
	Reassembled fields

	file string
	body []byte // without prefix or compression
}

func loadCaptures(t testing.TB) (batches []capturedBatch) {
	for _, path := range must.Get(filepath.Glob("testdata/*.json")) {
		var capture struct {
			Link  string
			Steps []struct{ Batches []capturedBatch }
		}
		if err := json.Unmarshal(must.Get(os.ReadFile(path)), &capture); err != nil {
			t.Fatal(err)
		}
		name, seen := filepath.Base(path), 0
		for _, step := range capture.Steps {
			for _, b := range step.Batches {
				b.file, b.body = name, must.Get(hex.DecodeString(b.Hex))
				seen++
				switch established := seen > 4; {
				case b.PlainHex != "":
					b.body = must.Get(hex.DecodeString(b.PlainHex))
				case established && name == "compression.json":
					b.body = b.body[3:]
				case established && name == "lowlatency.json":
					b.body = b.body[4:]
				case capture.Link == "tcp":
					b.body = b.body[2:]
				}
				batches = append(batches, b)
			}
		}
	}
	return batches
}

type codec interface {
	Append([]byte) []byte
	Decode([]byte) ([]byte, error)
}

// recode decodes the message at the start of b, and encodes it again. A FRAME
// counts as its header alone.
func recode(b []byte) (m any, encoded, rest []byte, err error) {
	if IsNetwork(b[0]) {
		m, rest, err := new(Decoder).Decode(b, true)
		if err != nil {
			return nil, nil, nil, err
		}
		return m, Append(nil, m), rest, nil
	}
	c := map[Kind]codec{
		KindInit: new(Init), KindOpen: new(Open), KindClose: new(Close),
		KindFrame: new(Frame), KindFragment: new(Fragment), KindJoin: new(Join),
	}[KindOf(b[0])]
	if c == nil {
		_, rest, err = Skip(b)
		return nil, AppendKeepAlive(nil), rest, err
	}
	if rest, err = c.Decode(b); err != nil {
		return nil, nil, nil, err
	}
	return c, c.Append(nil), rest, nil
}

func TestCapturesDecodeToTheirFieldsAndEncodeToTheirBytes(t *testing.T) {
	checked := 0
	pieces := map[string][]byte{}
	for _, batch := range loadCaptures(t) {
		check := func(b []byte, want fields) (rest []byte) {
			checked++
			m, encoded, rest, err := recode(b)
			if err != nil {
				t.Fatalf("%s: %x: %v", batch.file, b, err)
			}
			if got := normal(describe(t, m)); !reflect.DeepEqual(got, normal(want)) {
				t.Errorf("%s:\n got %v\nwant %v", batch.file, got, normal(want))
			}
			if original := b[:len(b)-len(rest)]; !bytes.Equal(encoded, original) && !hasOtherForm(want) {
				t.Errorf("%s:\n got %x\nwant %x", batch.file, encoded, original)
			}
			return rest
		}
		b := batch.body
		for _, want := range batch.Messages {
			b = check(b, want)
			inner, _ := want["messages"].([]any)
			for _, want := range inner {
				b = check(b, want.(fields))
			}
			if want["type"] == "FRAGMENT" {
				pieces[batch.Dir], b = append(pieces[batch.Dir], b...), nil
			}
		}
		if batch.Reassembled != nil {
			b = check(pieces[batch.Dir], batch.Reassembled)
			delete(pieces, batch.Dir)
		}
		if len(b) > 0 {
			t.Errorf("%s: %x is left over", batch.file, b)
		}
	}
	if checked < 350 {
		t.Errorf("checked only %d messages", checked)
	}
}

// hasOtherForm reports whether we encode a message differently on purpose: an
// INIT always has its sizes, and an offer of shared memory is dropped.
func hasOtherForm(m fields) bool {
	ext, _ := m["ext"].(fields)
	return ext["shm"] != nil || m["version"] != nil && m["batch_size"] == nil
}

func TestEncodingNamesMatchTheLibrary(t *testing.T) {
	var file struct {
		Encodings []struct {
			Text, Schema, Printed string
			ID                    uint16
		}
	}
	if err := json.Unmarshal(must.Get(os.ReadFile("testdata/encodings.json")), &file); err != nil || len(file.Encodings) < 53 {
		t.Fatal(len(file.Encodings), err)
	}
	for _, want := range file.Encodings {
		if got := ParseEncoding(want.Text); got != (Encoding{want.ID, want.Schema}) || got.String() != want.Printed {
			t.Errorf("%q: got %#v, printed %q", want.Text, got, got)
		}
	}
	if got := (Encoding{ID: 900, Schema: "s"}).String(); got != "unknown(900);s" {
		t.Errorf("got %q", got)
	}
}
