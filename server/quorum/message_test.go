package quorum

import (
	"reflect"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

func sampleMessages() (*request, *response) {
	stamp := hlc.Timestamp{Time: 9 << 32, ID: hlc.ID{3}}
	events := []backends.Event{
		{Key: "a/b", Timestamp: stamp, Value: backends.Value{Payload: []byte("v"), Attachment: []byte{}}},
		{Key: "a/c", Kind: backends.Delete, Timestamp: stamp, Base: hlc.Timestamp{Time: 1, ID: hlc.ID{4}}, Value: backends.Value{Payload: []byte{}}},
	}
	asked := &request{
		op: opHistory, mustCount: true, keys: []string{"a/*"}, events: events, limit: 7, from: "a/b",
		withWildcards: true, span: backends.Span{From: 1, To: hlc.MaxTime}, order: backends.NewestFirst, after: stamp,
	}
	return asked, &response{newest: []hlc.Timestamp{{}, stamp}, events: events, more: true, overrides: events[1:], horizons: backends.Horizons{History: 1, Expiry: 2, Tombstones: 3}}
}

func encodeResponse(r *response) []byte {
	w := newResponseWriter()
	w.response = *r
	for i := range r.events {
		w.page.Add(&r.events[i])
	}
	return w.encode()
}

func TestMessagesDecodeOnlyWhole(t *testing.T) {
	asked, answer := sampleMessages()
	roundTrip(t, asked, asked.encode(), decodeRequest)
	roundTrip(t, answer, encodeResponse(answer), decodeResponse)
}

// FuzzQuorumMessages requires that whatever decodes is sent on unchanged.
func FuzzQuorumMessages(f *testing.F) {
	asked, answer := sampleMessages()
	f.Add(asked.encode())
	f.Add(encodeResponse(answer))
	f.Fuzz(func(t *testing.T, b []byte) {
		if r, err := decodeRequest(b); err == nil {
			checkDecodes(t, r, r.encode(), decodeRequest)
		}
		if r, err := decodeResponse(b); err == nil {
			checkDecodes(t, r, encodeResponse(r), decodeResponse)
		}
	})
}

func checkDecodes[T any](t *testing.T, want T, encoded []byte, decode func([]byte) (T, error)) {
	t.Helper()
	if got, err := decode(encoded); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and error %v, want %+v", got, err, want)
	}
}

func roundTrip[T any](t *testing.T, want T, encoded []byte, decode func([]byte) (T, error)) {
	t.Helper()
	checkDecodes(t, want, encoded, decode)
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
