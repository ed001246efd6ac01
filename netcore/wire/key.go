package wire

import "math"

// MaxKey is the length in bytes of the longest key suffix.
const MaxKey = math.MaxUint16

// Key is a key expression as it travels: the text that was declared for Scope,
// followed by Suffix. Scope 0 is the empty text.
//
//	z scope, [N: bytes suffix]
type Key struct {
	Scope uint16
	// SenderScope says that the message's sender declared Scope. Otherwise its
	// receiver did.
	SenderScope bool
	Suffix      string
}

// flags returns N and M, which every message keeps in the same two bits.
func (k *Key) flags() byte { return flagIf(k.Suffix != "", flag5) | flagIf(k.SenderScope, flag6) }

func (k *Key) append(b []byte) []byte {
	b = AppendVarint(b, uint64(k.Scope))
	if k.Suffix != "" {
		b = AppendBytes(b, k.Suffix)
	}
	return b
}

func (k *Key) decode(r *reader, flags byte) {
	k.Scope, k.SenderScope = r.uint16(), flags&flag6 != 0
	if flags&flag5 != 0 {
		k.Suffix = r.text(r.bytes(), MaxKey)
	}
}
