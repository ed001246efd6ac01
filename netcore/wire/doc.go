// Package wire encodes and decodes the Zenoh 1.x protocol.
//
// Encoders append to a slice. Decoders work in place: every slice and every
// string in a decoded message aliases the input, unless its field says
// otherwise, so copy what must outlive the buffer. Neither direction
// allocates for a PUSH, REQUEST or RESPONSE.
//
// The layouts above the types list fields in wire order. "z" is a varint,
// "bytes" a varint length and that many bytes, and "[X: f]" a field that is
// present only if flag X is set in the message's first byte.
package wire

import "errors"

// Version is the protocol version of every Zenoh 1.x release.
const Version = 0x09

// ErrMalformed is wrapped by every decoding error.
var ErrMalformed = errors.New("malformed message")

// A message's first byte holds its id and three flags. What the lower two
// flags mean depends on the message.
const (
	idMask   = 0x1f
	flag5    = 0x20
	flag6    = 0x40
	flagMore = 0x80 // an extension follows; also in each extension's first byte
)

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}
