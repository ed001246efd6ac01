package spool

import (
	"encoding/binary"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

var noTimestamp hlc.Timestamp

// AppendHorizons appends the three times.
func AppendHorizons(b []byte, h backends.Horizons) []byte {
	for _, at := range []hlc.Time{h.History, h.Expiry, h.Tombstones} {
		b = binary.BigEndian.AppendUint64(b, uint64(at))
	}
	return b
}

// ReadHorizons reads what AppendHorizons wrote.
func ReadHorizons(in *binenc.Reader) backends.Horizons {
	return backends.Horizons{History: hlc.Time(in.Uint64()), Expiry: hlc.Time(in.Uint64()), Tombstones: hlc.Time(in.Uint64())}
}

// AppendEvent appends an event with its key.
func AppendEvent(b []byte, e *backends.Event) []byte {
	return e.Append(binenc.AppendBytes(b, e.Key), noTimestamp)
}

// DecodeEvent reads what AppendEvent wrote. The event aliases b.
func DecodeEvent(b []byte) (e backends.Event, err error) {
	in := binenc.Reader{Rest: b}
	e.Key = binenc.Alias(in.Bytes())
	_, err = e.Decode(in.Rest, noTimestamp)
	return e, err
}

// WildcardName returns what tells a wildcard event from all others.
func WildcardName(e *backends.Event) string {
	return string(append(binenc.AppendTimestamp(nil, e.Timestamp), byte(e.Kind))) + e.Key
}
