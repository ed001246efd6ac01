package wire

import "fmt"

// Kind is the id of a transport message.
type Kind uint8

// The transport messages.
const (
	KindOAM Kind = iota
	KindInit
	KindOpen
	KindClose
	KindKeepAlive
	KindFrame
	KindFragment
	KindJoin
)

// KindOf returns the kind of the transport message with that first byte.
func KindOf(header byte) Kind { return Kind(header & idMask) }

const (
	extPriority      = extUint | extMandatory | 1
	extFirstFragment = extUnit | 2
	extDropFragments = extUnit | 3
)

// MaxFrameHeader is the size of the largest Frame or Fragment header.
const MaxFrameHeader = 10

// Frame is the header of a run of network messages, which ends with the batch
// or at the next transport message.
//
//	z sequence number, extensions
type Frame struct {
	Reliable bool
	Priority Priority
	SN       uint32
}

// Append appends the header.
func (m *Frame) Append(b []byte) []byte {
	c := chain(len(b))
	return m.append(b, byte(KindFrame), &c)
}

func (m *Frame) append(b []byte, header byte, c *chain) []byte {
	b = AppendVarint(append(b, header|flagIf(m.Reliable, flag5)), uint64(m.SN))
	if m.Priority != Data {
		b = c.uint(b, extPriority, uint64(m.Priority))
	}
	return b
}

// Decode reads the header and returns what follows it.
func (m *Frame) Decode(b []byte) (rest []byte, err error) {
	var f Fragment
	r := reader{b: b}
	f.decode(&r, r.header(byte(KindFrame)))
	*m = f.Frame
	return r.finish("FRAME")
}

// Fragment is the header of a piece of one network message. The piece runs to
// the end of the batch.
type Fragment struct {
	Frame
	// More is set on every piece but the last.
	More bool
	// First marks the first piece and Drop abandons the message, from patch 1 on.
	First, Drop bool
}

// Append appends the header.
func (m *Fragment) Append(b []byte) []byte {
	c := chain(len(b))
	b = m.append(b, byte(KindFragment)|flagIf(m.More, flag6), &c)
	if m.First {
		b = c.unit(b, extFirstFragment)
	}
	if m.Drop {
		b = c.unit(b, extDropFragments)
	}
	return b
}

// Decode reads the header and returns the piece.
func (m *Fragment) Decode(b []byte) (piece []byte, err error) {
	r := reader{b: b}
	m.decode(&r, r.header(byte(KindFragment)))
	return r.finish("FRAGMENT")
}

func (m *Fragment) decode(r *reader, h byte) {
	*m = Fragment{Frame: Frame{Reliable: h&flag5 != 0, Priority: Data, SN: r.uint32()}, More: h&flag6 != 0}
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extPriority:
			m.Priority = Priority(e.value % Priorities)
		case extFirstFragment:
			m.First = true
		case extDropFragments:
			m.Drop = true
		default:
			r.skip(&e)
		}
	}
}

// CloseReason says why a link was closed.
type CloseReason uint8

// The reasons. A failed authentication is CloseGeneric.
const (
	CloseGeneric CloseReason = iota
	CloseUnsupported
	CloseInvalid
	CloseMaxSessions
	CloseMaxLinks
	CloseExpired
	CloseUnresponsive
	CloseToSelf
)

// String describes the reason.
func (c CloseReason) String() string {
	names := [...]string{
		"no reason given", "unsupported", "invalid", "too many sessions", "too many links",
		"lease expired", "unresponsive", "connection to itself",
	}
	if int(c) < len(names) {
		return names[c]
	}
	return fmt.Sprintf("reason %d", uint8(c))
}

// Close ends a link, or with Session all the links of its session.
//
//	u8 reason, extensions
type Close struct {
	Session bool
	Reason  CloseReason
}

// Append appends the message.
func (m *Close) Append(b []byte) []byte {
	return append(b, byte(KindClose)|flagIf(m.Session, flag5), byte(m.Reason))
}

// Decode fills m and returns what follows it.
func (m *Close) Decode(b []byte) (rest []byte, err error) {
	r := reader{b: b}
	h := r.header(byte(KindClose))
	m.Session, m.Reason = h&flag5 != 0, CloseReason(r.byte())
	r.skipAll(h)
	return r.finish("CLOSE")
}

// AppendKeepAlive appends a KEEP_ALIVE, which has no fields.
func AppendKeepAlive(b []byte) []byte { return append(b, byte(KindKeepAlive)) }

// oamProgress is a transport OAM of varve's own.
const oamProgress = 0x7665

// AppendProgress appends a note that so many more bytes have been delivered.
func AppendProgress(b []byte, delivered uint64) []byte {
	return AppendVarint(AppendVarint(append(b, byte(KindOAM)|extUint), oamProgress), delivered)
}

// Skip passes over a KEEP_ALIVE or a transport OAM. Of what AppendProgress
// wrote it returns the number, and otherwise zero.
func Skip(b []byte) (delivered uint64, rest []byte, err error) {
	r := reader{b: b}
	switch h := r.byte(); KindOf(h) {
	case KindKeepAlive:
		r.skipAll(h)
	case KindOAM:
		id := r.uint16()
		for e := extensions(h); r.next(&e); {
			if e.id != extPriority {
				r.skip(&e)
			}
		}
		if value, _ := r.typed(h); id == oamProgress {
			delivered = value
		}
	default:
		r.fail("unexpected message id")
	}
	rest, err = r.finish("transport message")
	return delivered, rest, err
}
