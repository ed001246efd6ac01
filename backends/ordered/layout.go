package ordered

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// The first byte of a map key names its space. docs/format.md describes them.
const (
	// HistorySpace holds nearly all the bytes of an archive, which a map may
	// want to compress harder than the rest.
	HistorySpace  byte = 'h' // key '#' last timestamp → a block of events
	indexSpace    byte = 'i' // the caller's key → the caller's value
	recordSpace   byte = 'r' // key → event
	wildcardSpace byte = 'w' // timestamp, kind, expression → event
	horizonsSpace byte = 'z' // → three times

	// keyEnd closes the key in a block's name. No Zenoh key can contain it.
	keyEnd = '#'
)

func appendKey[T string | []byte](b []byte, space byte, key T) []byte {
	return append(append(b, space), key...)
}

// appendHistoryKey appends what the names of all of key's blocks start with.
func appendHistoryKey(b []byte, key string) []byte {
	return append(appendKey(b, HistorySpace, key), keyEnd)
}

func appendBlockKey(b []byte, key string, last hlc.Timestamp) []byte {
	return binenc.AppendTimestamp(appendHistoryKey(b, key), last)
}

func appendWildcardKey(b []byte, e *backends.Event) []byte {
	b = binenc.AppendTimestamp(append(b, wildcardSpace), e.Timestamp)
	return append(append(b, byte(e.Kind)), e.Key...)
}

// wildcardKeyHead is the length of a wildcard's map key before the expression.
const wildcardKeyHead = 1 + binenc.TimestampSize + 1
