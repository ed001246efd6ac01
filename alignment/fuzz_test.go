package alignment

import (
	"bytes"
	"testing"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
)

// settles fails unless what decode accepts is written in a form that reads back
// as itself.
func settles[M interface{ append([]byte) []byte }](t *testing.T, b []byte, decode func([]byte) (M, error)) {
	first, err := decode(b)
	if err != nil {
		return
	}
	written := first.append(nil)
	if second, err := decode(written); err != nil || !bytes.Equal(second.append(nil), written) {
		t.Errorf("%T: %x was written as %x, which does not read back: %v", first, b, written, err)
	}
}

// FuzzCodecs tries the decoders alone. server/replica tries whole conversations,
// a thousand times more slowly.
func FuzzCodecs(f *testing.F) {
	all := TimeRange(Current, 0, hlc.MaxTime)
	asks := []rangeAsk{{Range: all, count: 3, known: []uint64{1, 2}}}
	record := appendRecord(nil, &Record{Key: "a/b", Body: make([]byte, compressFrom), Partial: true})
	f.Add((&rangeRequest{op: opFetch, after: "a", asks: asks}).append(nil))
	f.Add((&announcement{sums: []summarized{{Range: all}}, roster: new(membership.Roster)}).append(nil))
	f.Add((&stockDigest{warm: make([]intervalSum, 2), hot: make([]slotSum, 2)}).append(nil))
	f.Add(encodePage(1, Position{}, record))
	f.Add(appendState(nil, new(State), ""))
	f.Fuzz(func(t *testing.T, b []byte) {
		settles(t, b, decodeRangeRequest)
		settles(t, b, decodeAnnouncement)
		settles(t, b, decodeStockDigest)
		if p, err := decodePage(b, asks); err == nil && p.done == 0 && p.resume == all.From {
			t.Errorf("%x is a page that makes no progress", b)
		}
		stock := readStock(b)
		stock.state("prefix")
	})
}
