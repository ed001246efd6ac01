package wire

import (
	"time"

	"github.com/varve-io/varve/hlc"
)

// Scouting messages have ids of their own.
const (
	idScout = 1
	idHello = 2

	scoutHasID = 0x08
)

// Scout asks who is there.
//
//	u8 version, u8 (modes, I, id length), [I: id], extensions
type Scout struct {
	Version uint8
	// Modes is the set of roles that should answer.
	Modes Mode
	// ID is the sender's, or zero.
	ID hlc.ID
}

// Append appends the message.
func (m *Scout) Append(b []byte) []byte {
	b = append(b, idScout, m.Version)
	if m.ID.IsZero() {
		return append(b, byte(m.Modes&anyMode))
	}
	return appendPackedID(b, &m.ID, byte(m.Modes&anyMode)|scoutHasID)
}

// Decode fills m and returns what follows it.
func (m *Scout) Decode(b []byte) (rest []byte, err error) {
	r := reader{b: b}
	h := r.header(idScout)
	*m = Scout{Version: r.byte()}
	flags := r.byte()
	if m.Modes = Mode(flags) & anyMode; flags&scoutHasID != 0 {
		m.ID = r.id(r.take(uint64(flags>>4) + 1))
	}
	r.skipAll(h)
	return r.finish("SCOUT")
}

// Hello answers a Scout.
//
//	u8 version, id and mode, [L: z count, count × bytes locator], extensions
type Hello struct {
	Version uint8
	ID      hlc.ID
	Mode    Mode
	// Locators share no memory with the input.
	Locators []string
}

// Append appends the message.
func (m *Hello) Append(b []byte) []byte {
	b = appendPackedID(append(b, idHello|flagIf(len(m.Locators) > 0, flag5), m.Version), &m.ID, m.Mode.index())
	if len(m.Locators) > 0 {
		b = appendLocators(b, m.Locators)
	}
	return b
}

// Decode fills m and returns what follows it.
func (m *Hello) Decode(b []byte) (rest []byte, err error) {
	r := reader{b: b}
	h := r.header(idHello)
	*m = Hello{Version: r.byte()}
	if m.ID, m.Mode = r.identity(); h&flag5 != 0 {
		m.Locators = r.locators()
	}
	r.skipAll(h)
	return r.finish("HELLO")
}

const (
	extJoinQoS          = extBytes | extMandatory | 1
	extJoinSharedMemory = extBytes | extMandatory | 2

	defaultMulticastBatchSize = 8192
)

// NextSN holds the next sequence numbers of one priority.
type NextSN struct{ Reliable, BestEffort uint32 }

// Join announces a member of a multicast group.
//
//	u8 version, id and mode, [S: u8 resolution, u16 batch size], z lease,
//	z next reliable, z next best-effort, extensions
type Join struct {
	Version    uint8
	ID         hlc.ID
	Mode       Mode
	Resolution Resolution
	BatchSize  uint16
	Lease      time.Duration
	// Without QoS only Next[Data] travels.
	QoS   bool
	Next  [Priorities]NextSN
	Patch uint8
}

// Append appends the message.
func (m *Join) Append(b []byte) []byte {
	c := chain(len(b))
	lease, inSeconds := leaseToWire(m.Lease)
	b = append(b, byte(KindJoin)|flagIf(inSeconds, flag5)|flag6, m.Version)
	b = AppendVarint(appendSizes(appendPackedID(b, &m.ID, m.Mode.index()), m.Resolution, m.BatchSize), lease)
	b = m.Next[Data].append(b)
	if m.QoS {
		b = c.open(b, extJoinQoS)
		for _, next := range m.Next {
			b = next.append(b)
		}
		b = c.seal(b)
	}
	if m.Patch != 0 {
		b = c.uint(b, extPatch, uint64(m.Patch))
	}
	return b
}

// Decode fills m and returns what follows it.
func (m *Join) Decode(b []byte) (rest []byte, err error) {
	r := reader{b: b}
	h := r.header(byte(KindJoin))
	*m = Join{Version: r.byte()}
	m.ID, m.Mode = r.identity()
	m.Resolution, m.BatchSize = r.sizes(h, defaultMulticastBatchSize)
	m.Lease, m.Next[Data] = r.lease(h&flag5 != 0), r.nextSN()
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extJoinQoS:
			m.QoS = true
			inner := reader{b: e.body}
			for p := range m.Next {
				m.Next[p] = inner.nextSN()
			}
			r.adopt(&inner)
		case extJoinSharedMemory: // unused, since our own JOIN does not offer it
		case extPatch:
			m.Patch = uint8(e.value)
		default:
			r.skip(&e)
		}
	}
	return r.finish("JOIN")
}

func (n NextSN) append(b []byte) []byte {
	return AppendVarint(AppendVarint(b, uint64(n.Reliable)), uint64(n.BestEffort))
}

func (r *reader) nextSN() NextSN { return NextSN{r.uint32(), r.uint32()} }
