package hlc

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// ID names a node and its clock: a non-zero 128-bit number, little-endian.
// The zero value means "no id".
type ID [16]byte

// NewID returns a random id.
func NewID() ID {
	var id ID
	for id.IsZero() {
		_, _ = rand.Read(id[:]) // documented never to fail
	}
	return id
}

// IDFromBytes reads the wire form: 1 to 16 little-endian bytes, not all zero.
func IDFromBytes(b []byte) (id ID, ok bool) {
	if len(b) > len(id) {
		return ID{}, false
	}
	copy(id[:], b)
	return id, !id.IsZero()
}

// ParseID reads the text form: lower-case hex without leading zeros.
func ParseID(s string) (ID, error) {
	b, err := hex.DecodeString(strings.Repeat("0", len(s)%2) + s)
	slices.Reverse(b)
	id, ok := IDFromBytes(b)
	if err != nil || !ok || s[0] == '0' || s != strings.ToLower(s) {
		return ID{}, fmt.Errorf("invalid id %q: want 1 to 32 lower-case hex digits with no leading zero", s)
	}
	return id, nil
}

// IsZero reports whether id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// Len returns how many leading bytes make up the wire form.
func (id ID) Len() int {
	if high := binary.LittleEndian.Uint64(id[8:]); high != 0 {
		return 8 + (bits.Len64(high)+7)/8
	}
	return (bits.Len64(binary.LittleEndian.Uint64(id[:8])) + 7) / 8
}

// Compare orders ids as Zenoh does: by their little-endian bytes, which is
// neither numeric nor text order.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// Append appends the text form to b.
func (id ID) Append(b []byte) []byte {
	slices.Reverse(id[:])
	var digits [2 * len(id)]byte
	hex.Encode(digits[:], id[:])
	start := 0
	for start < len(digits)-1 && digits[start] == '0' {
		start++
	}
	return append(b, digits[start:]...)
}

// String returns the text form.
func (id ID) String() string { return string(id.Append(nil)) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return id.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
