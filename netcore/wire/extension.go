package wire

// An extension's first byte, less flagMore, is its id: a body type, whether a
// receiver must understand it, and a number that is local to the message.
const (
	extUnit      = 0x00
	extUint      = 0x20
	extBytes     = 0x40
	extTypeMask  = 0x60
	extMandatory = 0x10
	extNumber    = 0x0f
)

// extension is one decoded link of a chain.
type extension struct {
	id    byte
	more  bool
	start int // offset of its first byte in the reader
	value uint64
	body  []byte
}

// extensions starts on the chain that a message's first byte may announce.
func extensions(header byte) extension { return extension{more: header&flagMore != 0} }

// next reads the following extension into e, if there is one.
func (r *reader) next(e *extension) bool { return e.more && r.extension(e) }

func (r *reader) extension(e *extension) bool {
	e.start = r.at
	h := r.byte()
	e.id, e.more = h&^flagMore, h&flagMore != 0
	e.value, e.body = r.typed(h)
	return r.fault == ""
}

// typed reads the body that the type bits of h call for.
func (r *reader) typed(h byte) (value uint64, body []byte) {
	switch h & extTypeMask {
	case extUnit:
	case extUint:
		value = r.varint()
	case extBytes:
		body = r.bytes()
	default:
		r.fail("invalid body type")
	}
	return value, body
}

// skip passes over an extension that the message does not define.
func (r *reader) skip(e *extension) {
	if e.id&extMandatory != 0 {
		r.fail("unknown mandatory extension")
	}
}

func (r *reader) skipAll(header byte) {
	for e := extensions(header); r.next(&e); {
		r.skip(&e)
	}
}

// keep adds an unknown extension to kept. Neighbours, which is how every
// known encoder writes them, stay one alias of the input.
func (r *reader) keep(e *extension, kept Extensions) Extensions {
	r.skip(e)
	if start := e.start - len(kept); len(kept) == 0 || &r.b[start] == &kept[0] {
		return r.b[start:r.at:r.at]
	}
	return append(kept, r.b[e.start:r.at]...)
}

// chain writes extensions. It is the offset of the byte that must announce
// the next one: at first the message's own first byte.
type chain int

func (c *chain) unit(b []byte, id byte) []byte {
	b[*c] |= flagMore
	*c = chain(len(b))
	return append(b, id)
}

func (c *chain) uint(b []byte, id byte, v uint64) []byte { return AppendVarint(c.unit(b, id), v) }

func (c *chain) bytes(b []byte, id byte, body []byte) []byte {
	return AppendBytes(c.unit(b, id), body)
}

// open starts a body of under 128 bytes; seal fills in its length.
func (c *chain) open(b []byte, id byte) []byte { return append(c.unit(b, id), 0) }

func (c *chain) seal(b []byte) []byte {
	b[*c+1] = byte(len(b) - int(*c) - 2)
	return b
}

func (c *chain) all(b []byte, x Extensions) []byte {
	r := reader{b: x}
	var e extension
	for r.at < len(x) && r.extension(&e) {
		b = append(c.unit(b, e.id), x[e.start+1:r.at]...)
	}
	return b
}

// Extensions is a list of encoded optional extensions. Bodies keep in it those
// that Zenoh does not define, so that a router can pass them on. Numbers run
// from 0 to 15, and Zenoh's own are below 8. One number with two body types
// makes two different extensions.
type Extensions []byte

// AppendFlag adds an extension without a body.
func (x Extensions) AppendFlag(number byte) Extensions { return append(x, extUnit|number&extNumber) }

// AppendUint adds an extension that holds a number.
func (x Extensions) AppendUint(number byte, v uint64) Extensions {
	return AppendVarint(append(x, extUint|number&extNumber), v)
}

// AppendBytes adds an extension that holds bytes.
func (x Extensions) AppendBytes(number byte, body []byte) Extensions {
	return AppendBytes(append(x, extBytes|number&extNumber), body)
}

// Flag reports whether the extension without a body is present.
func (x Extensions) Flag(number byte) bool {
	_, ok := x.find(extUnit | number)
	return ok
}

// Uint returns what AppendUint added.
func (x Extensions) Uint(number byte) (v uint64, ok bool) {
	e, ok := x.find(extUint | number)
	return e.value, ok
}

// Bytes returns what AppendBytes added. The body aliases x.
func (x Extensions) Bytes(number byte) (body []byte, ok bool) {
	e, ok := x.find(extBytes | number)
	return e.body, ok
}

// Without appends to dst every extension of x but those with that number.
func (x Extensions) Without(dst Extensions, number byte) Extensions {
	r := reader{b: x}
	var e extension
	for r.at < len(x) && r.extension(&e) {
		if e.id&extNumber != number {
			dst = append(dst, x[e.start:r.at]...)
		}
	}
	return dst
}

// Chain returns x as a chain that stands alone, the form in which the
// handshake nests its authentication methods. It is nil if x is empty.
func (x Extensions) Chain() []byte {
	if len(x) == 0 {
		return nil
	}
	var c chain
	return c.all([]byte{0}, x)[1:]
}

func (x Extensions) find(id byte) (extension, bool) {
	r := reader{b: x}
	var e extension
	for r.at < len(x) && r.extension(&e) {
		if e.id == id {
			return e, true
		}
	}
	return extension{}, false
}
