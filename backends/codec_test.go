package backends

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/varve-io/varve/hlc"
)

func FuzzEventDecode(f *testing.F) {
	full := Event{
		Timestamp: hlc.Timestamp{Time: 9 << 40, ID: hlc.ID{1, 2}}, Base: hlc.Timestamp{Time: 5, ID: hlc.ID{3}},
		Value: Value{Payload: []byte("v"), Encoding: Encoding{5, "s"}, Attachment: []byte{}, Source: Source{hlc.ID{4}, 5, 6}},
	}
	encoded := full.Append(nil, hlc.Timestamp{})
	for n := range len(encoded) + 1 {
		f.Add(encoded[:n])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second Event
		if _, err := first.Decode(b, hlc.Timestamp{}); err != nil {
			return
		}
		again := first.Append(nil, hlc.Timestamp{})
		if rest, err := second.Decode(again, hlc.Timestamp{}); err != nil || len(rest) > 0 || !reflect.DeepEqual(again, second.Append(nil, hlc.Timestamp{})) {
			t.Fatalf("%v came back as %v, %v", first, second, err)
		}
	})
}

func TestABaseOrSourceWithoutAnIDIsCorrupt(t *testing.T) {
	e := Event{
		Timestamp: hlc.Timestamp{Time: 2, ID: hlc.ID{1}}, Base: hlc.Timestamp{Time: 1, ID: hlc.ID{0xdd}},
		Value: Value{Source: Source{hlc.ID{0xee}, 5, 6}},
	}
	for _, id := range []byte{0xdd, 0xee} {
		damaged := bytes.Replace(e.Append(nil, hlc.Timestamp{}), []byte{id}, []byte{0}, 1)
		if _, err := new(Event).Decode(damaged, hlc.Timestamp{}); !errors.Is(err, ErrCorrupt) {
			t.Errorf("without the id %x: %v", id, err)
		}
	}
}
