package wire

import (
	"encoding/binary"
	"math/bits"

	"github.com/varve-io/varve/hlc"
)

// AppendVarint appends Zenoh's varint, which differs from encoding/binary's
// from 2^63 on: it never takes more than nine bytes.
func AppendVarint(b []byte, v uint64) []byte {
	for i := 0; v >= 0x80 && i < 8; i++ {
		b = append(b, byte(v)|0x80)
		v >>= 7
	}
	return append(b, byte(v))
}

// Varint decodes what AppendVarint wrote.
func Varint(b []byte) (v uint64, rest []byte, err error) {
	r := reader{b: b}
	v = r.varint()
	rest, err = r.finish("varint")
	return v, rest, err
}

// AppendBytes appends a varint length and then the field.
func AppendBytes[T string | []byte](b []byte, field T) []byte {
	return append(AppendVarint(b, uint64(len(field))), field...)
}

// Bytes decodes what AppendBytes wrote. The field aliases b.
func Bytes(b []byte) (field, rest []byte, err error) {
	r := reader{b: b}
	field = r.bytes()
	rest, err = r.finish("byte string")
	return field, rest, err
}

func varintLen(v uint64) int { return min((bits.Len64(v|1)+6)/7, 9) }

func appendID(b []byte, id *hlc.ID) []byte {
	n := id.Len()
	return append(append(b, byte(n)), id[:n]...)
}

func appendPackedID(b []byte, id *hlc.ID, low byte) []byte {
	n := id.Len()
	return append(append(b, byte(n-1)<<4|low), id[:n]...)
}

func appendTimestamp(b []byte, t *hlc.Timestamp) []byte {
	v := uint64(t.Time)
	if v < 1<<56 {
		return appendID(AppendVarint(b, v), &t.ID)
	}
	// Any time since 1970's first months takes all nine bytes, so spread it without a loop.
	low := v&0x0fffffff | v&0x00fffffff0000000<<4
	low = low&0x00003fff00003fff | low&0x0fffc0000fffc000<<2
	low = low&0x007f007f007f007f | low&0x3f803f803f803f80<<1
	return appendID(append(binary.LittleEndian.AppendUint64(b, low|0x8080808080808080), byte(v>>56)), &t.ID)
}
