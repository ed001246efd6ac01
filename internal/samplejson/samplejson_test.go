package samplejson

import (
	"encoding/json"
	"testing"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

func TestValueFollowsTheEncoding(t *testing.T) {
	for _, c := range []struct{ encoding, payload, want string }{
		{"application/json", "{\n \"a\": 1.50}", `{"a":1.50}`},
		{"application/json", "{a", `"e2E="`},
		{"application/json", "\"\xff\"", `"Iv8i"`},
		{"text/plain", "é\"\\\n\x01", `"é\"\\\n\u0001"`},
		{"text/plain", "\xff", `"/w=="`},
		{"text/plain;charset=utf-8", "a", `"YQ=="`},
		{"zenoh/bytes", "", "null"},
	} {
		s := netcore.Sample{Key: "k", Payload: []byte(c.payload), Encoding: netcore.ParseEncoding(c.encoding)}
		want := `[{"key":"k","value":` + c.want + `,"encoding":"` + c.encoding + `","timestamp":null}`
		if got := Append([]byte("["), &s); string(got) != want || !json.Valid(got[1:]) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDeleteReplyIsMarked(t *testing.T) {
	s := netcore.Sample{Key: "k", Kind: netcore.Delete, Timestamp: hlc.Timestamp{Time: 7, ID: hlc.ID{0xa}}}
	const want = `{"key":"k","value":null,"encoding":"zenoh/bytes","timestamp":"7/a","kind":"delete"}`
	if got := AppendReply(nil, &s); string(got) != want {
		t.Errorf("got %s", got)
	}
}
