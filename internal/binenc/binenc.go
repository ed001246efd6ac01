// Package binenc has the primitives of varve's own binary formats, on disk and
// between varve nodes. Zenoh's formats have theirs in netcore/wire.
package binenc

import (
	"encoding/binary"
	"unsafe"

	"github.com/varve-io/varve/hlc"
)

// AppendBytes appends a length and the bytes.
func AppendBytes[T string | []byte](b []byte, v T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(v))), v...)
}

// AppendID appends a length and the id's significant bytes.
func AppendID(b []byte, id hlc.ID) []byte {
	return AppendBytes(b, id[:id.Len()])
}

// TimestampSize is the length of what AppendTimestamp appends.
const TimestampSize = 24

// AppendTimestamp appends a form of t whose byte order is timestamp order.
func AppendTimestamp(b []byte, t hlc.Timestamp) []byte {
	return append(binary.BigEndian.AppendUint64(b, uint64(t.Time)), t.ID[:]...)
}

// Alias returns b as a string without copying. The string is valid only while
// b is unchanged.
func Alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Reader decodes in place. After a read past the end or of a bad value, every
// read returns zero and Failed is set, so callers check once at the end.
type Reader struct {
	Rest   []byte
	Failed bool
}

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.Rest, r.Failed = nil, true }

// Take returns the next n bytes, which alias the input.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.Rest)) {
		r.Fail()
		return nil
	}
	b := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return b
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); b != nil {
		return b[0]
	}
	return 0
}

// Uint64 reads eight big-endian bytes.
func (r *Reader) Uint64() uint64 {
	if b := r.Take(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	v, n := binary.Uvarint(r.Rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.Rest = r.Rest[n:]
	return v
}

// Bytes reads what AppendBytes wrote. The result aliases the input.
func (r *Reader) Bytes() []byte { return r.Take(r.Uvarint()) }

// ID reads what AppendID wrote.
func (r *Reader) ID() (id hlc.ID) {
	b := r.Bytes()
	if copy(id[:], b) < len(b) {
		r.Fail()
	}
	return id
}

// Timestamp reads what AppendTimestamp wrote.
func (r *Reader) Timestamp() (t hlc.Timestamp) {
	t.Time = hlc.Time(r.Uint64())
	copy(t.ID[:], r.Take(uint64(len(t.ID))))
	return t
}
