package quorum

import (
	"reflect"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

func TestMessagesDecodeOnlyWhole(t *testing.T) {
	stamp := hlc.Timestamp{Time: 9 << 32, ID: hlc.ID{3}}
	events := []backends.Event{
		{Key: "a/b", Timestamp: stamp, Value: backends.Value{Payload: []byte("v"), Attachment: []byte{}}},
		{Key: "a/c", Kind: backends.Delete, Timestamp: stamp, Base: hlc.Timestamp{Time: 1, ID: hlc.ID{4}}, Value: backends.Value{Payload: []byte{}}},
	}
	asked := &request{
		op: opHistory, mustCount: true, keys: []string{"a/*"}, events: events, limit: 7, from: "a/b",
		withWildcards: true, span: backends.Span{From: 1, To: hlc.MaxTime}, order: backends.NewestFirst, after: stamp,
	}
	roundTrip(t, asked, asked.encode(), decodeRequest)

	w := newResponseWriter()
	w.response = response{newest: []hlc.Timestamp{{}, stamp}, events: events, more: true, overrides: events[1:], horizons: backends.Horizons{History: 1, Expiry: 2, Tombstones: 3}}
	for i := range events {
		w.page.Add(&events[i])
	}
	roundTrip(t, &w.response, w.encode(), decodeResponse)
}

func roundTrip[T any](t *testing.T, want T, encoded []byte, decode func([]byte) (T, error)) {
	t.Helper()
	if got, err := decode(encoded); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and error %v, want %+v", got, err, want)
	}
	for n := range encoded {
		if _, err := decode(encoded[:n]); err == nil {
			t.Errorf("the first %d of %d bytes of a %T decoded", n, len(encoded), want)
		}
	}
	encoded[0]++
	if _, err := decode(encoded); err == nil {
		t.Errorf("a %T of another version decoded", want)
	}
}
