package wire

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/varve-io/varve/hlc"
)

// Resolution gives the widths of sequence numbers (bits 0 and 1) and request
// ids (bits 2 and 3), each as a code from 0 for "8 bit" to 3 for "64 bit".
type Resolution uint8

// DefaultResolution is "32 bit" for both.
const DefaultResolution Resolution = 0x0a

// SNMask returns the greatest sequence number, which is less than the width's
// name suggests.
func (r Resolution) SNMask() uint32 {
	return [...]uint32{1<<7 - 1, 1<<14 - 1, 1<<28 - 1, math.MaxUint32}[r&3]
}

// Min returns the narrower of each width.
func (r Resolution) Min(other Resolution) Resolution {
	return min(r&0x03, other&0x03) | min(r&0x0c, other&0x0c)
}

const (
	extInitQoS     = extUnit | 1
	extQoSLink     = extUint | 1
	extAuth        = extBytes | 3
	extMultilink   = extBytes | 4
	extMultilinkOK = extUnit | 4
	extLowLatency  = extUnit | 5
	extCompression = extUnit | 6
	extPatch       = extUint | 7
	extRegion      = extBytes | 8
	extRemoteBound = extUint | 7
	extVarve       = extUnit | 15
)

// MaxRegion is the length in bytes of the longest region name.
const MaxRegion = 32

// Init offers a session's parameters, or with Ack settles them. An offer of
// shared memory is skipped, which declines it.
//
//	u8 version, id and mode, [S: u8 resolution, u16 batch size],
//	[ack: bytes cookie], extensions
type Init struct {
	Ack        bool
	Version    uint8
	ID         hlc.ID
	Mode       Mode
	Resolution Resolution
	BatchSize  uint16
	Cookie     []byte

	// QoS asks for eight priorities. A non-zero QoSLink does too, and also says
	// which traffic the link is for.
	QoS     bool
	QoSLink uint64
	// Auth is a chain of extensions, one for each method. Auth and Multilink
	// are nil if absent.
	Auth        []byte
	Multilink   []byte
	LowLatency  bool
	Compression bool
	Patch       uint8
	Region      string
	// Varve is an extension of our own, which stock nodes skip.
	Varve bool
}

// Append appends the message.
func (m *Init) Append(b []byte) []byte {
	c := chain(len(b))
	b = append(b, byte(KindInit)|flagIf(m.Ack, flag5)|flag6, m.Version)
	b = appendSizes(appendPackedID(b, &m.ID, m.Mode.index()), m.Resolution, m.BatchSize)
	if m.Ack {
		b = AppendBytes(b, m.Cookie)
	}
	if m.QoSLink != 0 {
		b = c.uint(b, extQoSLink, m.QoSLink)
	} else if m.QoS {
		b = c.unit(b, extInitQoS)
	}
	b = c.credentials(b, m.Auth, m.Multilink)
	if m.LowLatency {
		b = c.unit(b, extLowLatency)
	}
	if m.Compression {
		b = c.unit(b, extCompression)
	}
	if m.Patch != 0 {
		b = c.uint(b, extPatch, uint64(m.Patch))
	}
	if m.Region != "" {
		b = AppendBytes(c.unit(b, extRegion), m.Region)
	}
	if m.Varve {
		b = c.unit(b, extVarve)
	}
	return b
}

// Decode fills m and returns what follows it.
func (m *Init) Decode(b []byte) (rest []byte, err error) {
	r := reader{b: b}
	h := r.header(byte(KindInit))
	*m = Init{Ack: h&flag5 != 0, Version: r.byte()}
	m.ID, m.Mode = r.identity()
	m.Resolution, m.BatchSize = r.sizes(h, math.MaxUint16)
	if m.Ack {
		m.Cookie = r.bytes()
	}
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extInitQoS:
			m.QoS = true
		case extQoSLink:
			m.QoS, m.QoSLink = e.value != 0, e.value
		case extAuth:
			m.Auth = e.body
		case extMultilink:
			m.Multilink = e.body
		case extLowLatency:
			m.LowLatency = true
		case extCompression:
			m.Compression = true
		case extPatch:
			m.Patch = uint8(min(e.value, math.MaxUint8))
		case extRegion:
			m.Region = r.text(e.body, MaxRegion)
		case extVarve:
			m.Varve = true
		default:
			r.skip(&e)
		}
	}
	return r.finish("INIT")
}

// Bound says where a node places the other side of a session.
type Bound uint8

// The bounds. Without one, the two modes decide.
const (
	BoundUnset Bound = iota
	BoundNorth
	BoundSouth
)

// Open starts a session, or with Ack confirms it.
//
//	z lease, z initial sequence number, [not ack: bytes cookie], extensions
type Open struct {
	Ack       bool
	Lease     time.Duration
	InitialSN uint32
	Cookie    []byte

	Auth []byte
	// Multilink answers the challenge, and MultilinkOK accepts that answer.
	Multilink   []byte
	MultilinkOK bool
	RemoteBound Bound
}

// Append appends the message.
func (m *Open) Append(b []byte) []byte {
	c := chain(len(b))
	lease, inSeconds := leaseToWire(m.Lease)
	b = append(b, byte(KindOpen)|flagIf(m.Ack, flag5)|flagIf(inSeconds, flag6))
	b = AppendVarint(AppendVarint(b, lease), uint64(m.InitialSN))
	if !m.Ack {
		b = AppendBytes(b, m.Cookie)
	}
	b = c.credentials(b, m.Auth, m.Multilink)
	if m.MultilinkOK {
		b = c.unit(b, extMultilinkOK)
	}
	if m.RemoteBound != BoundUnset {
		b = c.uint(b, extRemoteBound, uint64(m.RemoteBound-BoundNorth))
	}
	return b
}

// Decode fills m and returns what follows it.
func (m *Open) Decode(b []byte) (rest []byte, err error) {
	r := reader{b: b}
	h := r.header(byte(KindOpen))
	*m = Open{Ack: h&flag5 != 0, Lease: r.lease(h&flag6 != 0), InitialSN: r.uint32()}
	if !m.Ack {
		m.Cookie = r.bytes()
	}
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extAuth:
			m.Auth = e.body
		case extMultilink:
			m.Multilink = e.body
		case extMultilinkOK:
			m.MultilinkOK = true
		case extRemoteBound:
			if m.RemoteBound = BoundNorth + Bound(e.value); e.value > 1 {
				r.fail("unknown bound")
			}
		default:
			r.skip(&e)
		}
	}
	return r.finish("OPEN")
}

func (c *chain) credentials(b, auth, multilink []byte) []byte {
	if auth != nil {
		b = c.bytes(b, extAuth, auth)
	}
	if multilink != nil {
		b = c.bytes(b, extMultilink, multilink)
	}
	return b
}

func (r *reader) identity() (hlc.ID, Mode) {
	id, low := r.packedID()
	return id, r.mode(low)
}

func appendSizes(b []byte, resolution Resolution, batchSize uint16) []byte {
	return binary.LittleEndian.AppendUint16(append(b, byte(resolution)), batchSize)
}

func (r *reader) sizes(header byte, defaultBatchSize uint16) (Resolution, uint16) {
	if header&flag6 == 0 {
		return DefaultResolution, defaultBatchSize
	}
	return Resolution(r.byte() & 0x0f), r.fixed16()
}

func leaseToWire(lease time.Duration) (v uint64, inSeconds bool) {
	if lease%time.Second == 0 {
		return uint64(lease / time.Second), true
	}
	return uint64(lease.Milliseconds()), false
}

func (r *reader) lease(inSeconds bool) time.Duration {
	if inSeconds {
		return duration(r.varint(), time.Second)
	}
	return duration(r.varint(), time.Millisecond)
}
