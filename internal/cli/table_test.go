package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

func TestTableAlignsAndEscapes(t *testing.T) {
	at := hlc.Timestamp{Time: hlc.FromTime(time.Date(2027, 1, 2, 3, 4, 5, 60_900_000, time.UTC)), ID: hlc.ID{1}}
	var text strings.Builder
	out := newOutput(&text, "table", false)
	for _, s := range []netcore.Sample{
		{Key: "größe/1", Payload: []byte("a\tb\x7fé\u009b"), Timestamp: at},
		{Key: "k", Payload: []byte{0xff}},
		{Key: "k\x1b", Kind: netcore.Delete, Timestamp: at},
	} {
		must.Pass(t, out.Write(&s))
	}
	must.Pass(t, out.Flush())
	const want = `KEY      TIME                      VALUE
größe/1  2027-01-02T03:04:05.060Z  a\tb\x7fé\u009b
k        -                         (1 B of zenoh/bytes) ff
k\x1b    2027-01-02T03:04:05.060Z  (deleted)
`
	if text.String() != want {
		t.Errorf("got\n%s", &text)
	}
}
