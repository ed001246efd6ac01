package routing

import (
	"encoding/binary"
	"math/bits"
)

// sipHash13 is SipHash-1-3 with a zero key, which every Zenoh router uses to
// break ties in the same way. Go's libraries offer only SipHash-2-4.
func sipHash13(b []byte) uint64 {
	v0, v1, v2, v3 := uint64(0x736f6d6570736575), uint64(0x646f72616e646f6d), uint64(0x6c7967656e657261), uint64(0x7465646279746573)
	round := func() {
		v0 += v1
		v2 += v3
		v1 = bits.RotateLeft64(v1, 13) ^ v0
		v3 = bits.RotateLeft64(v3, 16) ^ v2
		v0 = bits.RotateLeft64(v0, 32) + v3
		v2 += v1
		v1 = bits.RotateLeft64(v1, 17) ^ v2
		v3 = bits.RotateLeft64(v3, 21) ^ v0
		v2 = bits.RotateLeft64(v2, 32)
	}
	absorb := func(word []byte) {
		m := binary.LittleEndian.Uint64(word)
		v3 ^= m
		round()
		v0 ^= m
	}
	tail := [8]byte{7: byte(len(b))}
	for ; len(b) >= 8; b = b[8:] {
		absorb(b)
	}
	copy(tail[:], b)
	absorb(tail[:])
	v2 ^= 0xff
	for range 3 {
		round()
	}
	return v0 ^ v1 ^ v2 ^ v3
}
