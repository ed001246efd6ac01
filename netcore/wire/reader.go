package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
	"unsafe"

	"github.com/varve-io/varve/hlc"
)

const faultTruncated = "it ends too early"

// reader walks a buffer. Its first fault sticks and exhausts the buffer, so
// decoders read straight through and check once at the end.
type reader struct {
	b     []byte
	at    int
	fault string
	// missing is how many bytes the first truncated field lacked.
	missing uint64
}

func (r *reader) fail(fault string) {
	if r.fault == "" {
		r.fault = fault
	}
	r.at = len(r.b)
}

// finish returns the unread bytes, or the fault found in the named message.
func (r *reader) finish(name string) ([]byte, error) {
	if r.fault != "" {
		return nil, malformed(name, r.fault)
	}
	return r.b[r.at:], nil
}

func malformed(name, fault string) error {
	return fmt.Errorf("%w: %s: %s", ErrMalformed, name, fault)
}

// adopt takes over the fault of a reader of one of r's fields.
func (r *reader) adopt(inner *reader) {
	if inner.fault != "" {
		r.fail(inner.fault)
	}
}

func (r *reader) byte() byte {
	if r.at >= len(r.b) {
		r.fail(faultTruncated)
		return 0
	}
	r.at++
	return r.b[r.at-1]
}

// header reads a message's first byte, which must hold the given id.
func (r *reader) header(id byte) byte {
	h := r.byte()
	if h&idMask != id {
		r.fail("unexpected message id")
	}
	return h
}

// varint reads seven bits a byte, except that a ninth byte holds eight.
func (r *reader) varint() uint64 {
	var v uint64
	for i, c := range r.b[r.at:] {
		if c < 0x80 || i == 8 {
			r.at += i + 1
			return v | uint64(c)<<(7*uint(i)&63)
		}
		v |= uint64(c&0x7f) << (7 * uint(i) & 63)
	}
	r.fail(faultTruncated)
	return 0
}

func (r *reader) upTo(limit uint64) uint64 {
	v := r.varint()
	if v > limit {
		r.fail("a number is out of range")
		return 0
	}
	return v
}

func (r *reader) uint16() uint16 { return uint16(r.upTo(math.MaxUint16)) }
func (r *reader) uint32() uint32 { return uint32(r.upTo(math.MaxUint32)) }

// count reads the length of a list whose items take at least size bytes each.
func (r *reader) count(size int) int {
	n := r.varint()
	if n > uint64((len(r.b)-r.at)/size) {
		r.fail(faultTruncated)
		return 0
	}
	return int(n)
}

func (r *reader) take(n uint64) []byte {
	if left := uint64(len(r.b) - r.at); n > left {
		if r.fault == "" {
			r.missing = n - left
		}
		r.fail(faultTruncated)
		return nil
	}
	start := r.at
	r.at += int(n)
	return r.b[start:r.at:r.at]
}

func (r *reader) bytes() []byte { return r.take(r.varint()) }
func (r *reader) rest() []byte  { return r.take(uint64(len(r.b) - r.at)) }

// text checks b and returns it as a string that shares its memory.
func (r *reader) text(b []byte, limit int) string {
	if len(b) > limit {
		r.fail("a text is too long")
	} else if !utf8.Valid(b) {
		r.fail("a text is not UTF-8")
	}
	return alias(b)
}

func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (r *reader) id(b []byte) hlc.ID {
	id, ok := hlc.IDFromBytes(b)
	if !ok {
		r.fail("an id is zero or too long")
	}
	return id
}

// packedID reads an id whose length shares a byte with four other bits.
func (r *reader) packedID() (id hlc.ID, low byte) {
	h := r.byte()
	return r.id(r.take(uint64(h>>4) + 1)), h & 0x0f
}

func (r *reader) timestamp() hlc.Timestamp {
	return hlc.Timestamp{Time: hlc.Time(r.varint()), ID: r.id(r.bytes())}
}

func (r *reader) fixed16() uint16 {
	if b := r.take(2); b != nil {
		return binary.LittleEndian.Uint16(b)
	}
	return 0
}
