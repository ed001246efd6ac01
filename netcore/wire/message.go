package wire

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// Ids of network messages.
const (
	idInterest      = 0x19
	idResponseFinal = 0x1a
	idResponse      = 0x1b
	idRequest       = 0x1c
	idPush          = 0x1d
	idDeclare       = 0x1e
	idOAM           = 0x1f
)

// Extensions that several network messages share.
const (
	extQoS    = extUint | 1
	extNodeID = extUint | extMandatory | 3
)

// Message is a network message: a *Push, *Request, *Response, *ResponseFinal,
// *Interest, *Declare or *OAM.
//
// The functions that take one switch on its type and call no method through
// the interface, so that a message built on the stack stays there.
type Message interface{ network() }

func (*Push) network()          {}
func (*Request) network()       {}
func (*Response) network()      {}
func (*ResponseFinal) network() {}
func (*Interest) network()      {}
func (*Declare) network()       {}
func (*OAM) network()           {}

// IsNetwork reports whether a message's first byte is that of a network
// message. Any other ends the frame.
func IsNetwork(header byte) bool { return header&idMask >= idInterest }

// Append appends the encoding of m.
func Append(b []byte, m Message) []byte {
	b, gap, payload := AppendAround(b, m)
	if gap == len(b) {
		return append(b, payload...)
	}
	return slices.Insert(b, gap, payload...)
}

// AppendAround appends all of m but its payload, which belongs at out[gap]. It
// lets a large payload go from its owner to the link without a stop between.
func AppendAround(b []byte, m Message) (out []byte, gap int, payload []byte) {
	switch m := m.(type) {
	case *Push:
		b, payload = m.appendHead(b)
	case *Request:
		return m.appendAround(b)
	case *Response:
		b, payload = m.appendHead(b)
	case *ResponseFinal:
		b = m.append(b)
	case *Interest:
		b = m.append(b)
	case *Declare:
		b = m.append(b)
	case *OAM:
		b, payload = m.appendHead(b), m.Body
	}
	return b, len(b), payload
}

// Inspect returns m's QoS, and an error if m has a field that its receiver
// would close the link over.
func Inspect(m Message) (QoS, error) {
	switch m := m.(type) {
	case *Push:
		return m.QoS, checkSizes(&m.Key, m.Sample.Encoding)
	case *Request:
		if !utf8.ValidString(m.Query.Parameters) {
			return m.QoS, malformed("REQUEST", "its parameters are not UTF-8")
		}
		return m.QoS, checkSizes(&m.Key, m.Query.Encoding)
	case *Response:
		return m.QoS, checkSizes(&m.Key, m.Sample.Encoding)
	case *ResponseFinal:
		return m.QoS, nil
	case *Interest:
		return m.QoS, checkSizes(&m.Key, Encoding{})
	case *Declare:
		return m.QoS, checkSizes(&m.Key, Encoding{})
	case *OAM:
		return m.QoS, nil
	}
	panic("wire: nil message")
}

func checkSizes(k *Key, e Encoding) error {
	if len(k.Suffix) > MaxKey || len(e.Schema) > MaxSchema {
		return oversized(len(k.Suffix), len(e.Schema))
	}
	return nil
}

func oversized(key, schema int) error {
	if key > MaxKey {
		return fmt.Errorf("%w: a key of %d bytes is over the limit of %d", ErrMalformed, key, MaxKey)
	}
	return fmt.Errorf("%w: an encoding schema of %d bytes is over the limit of %d", ErrMalformed, schema, MaxSchema)
}

// Decoder decodes network messages into structs that it reuses.
type Decoder struct {
	push     Push
	request  Request
	response Response
	final    ResponseFinal
	interest Interest
	declare  Declare
	oam      OAM
}

// Decode reads the message at the start of b, which came in a frame of the
// given reliability. The message is valid until the next call, and aliases b.
func (d *Decoder) Decode(b []byte, reliable bool) (m Message, rest []byte, err error) {
	r := reader{b: b}
	m, qos, name := d.decode(&r)
	if r.fault != "" {
		return nil, nil, malformed(name, r.fault)
	}
	if !reliable {
		*qos |= BestEffort
	}
	return m, b[r.at:], nil
}

// SizeHint returns the least size that a message beginning with start claims
// to have. The claim comes from the network: do not allocate on it alone.
func (d *Decoder) SizeHint(start []byte) uint64 {
	r := reader{b: start}
	d.decode(&r)
	return uint64(len(start)) + min(r.missing, math.MaxInt64)
}

// Reset drops the decoder's references to the buffers it has read.
func (d *Decoder) Reset() { *d = Decoder{} }

func (d *Decoder) decode(r *reader) (m Message, qos *QoS, name string) {
	switch h := r.byte(); h & idMask {
	case idPush:
		d.push.decode(r, h)
		return &d.push, &d.push.QoS, "PUSH"
	case idRequest:
		d.request.decode(r, h)
		return &d.request, &d.request.QoS, "REQUEST"
	case idResponse:
		d.response.decode(r, h)
		return &d.response, &d.response.QoS, "RESPONSE"
	case idResponseFinal:
		d.final.decode(r, h)
		return &d.final, &d.final.QoS, "RESPONSE_FINAL"
	case idInterest:
		d.interest.decode(r, h)
		return &d.interest, &d.interest.QoS, "INTEREST"
	case idDeclare:
		d.declare.decode(r, h)
		return &d.declare, &d.declare.QoS, "DECLARE"
	case idOAM:
		d.oam.decode(r, h)
		return &d.oam, &d.oam.QoS, "OAM"
	}
	r.fail("unknown message id")
	return nil, nil, "network message"
}

func (c *chain) routing(b []byte, q QoS, node uint16) []byte {
	b = c.qos(b, q)
	if node != 0 {
		b = c.uint(b, extNodeID, uint64(node))
	}
	return b
}

// routing reads a chain in which only the QoS and the node id matter.
func (r *reader) routing(header byte) (q QoS, node uint16) {
	// Most chains are a QoS alone.
	if b := r.b[r.at:]; header&flagMore != 0 && len(b) > 1 && b[0] == extQoS && b[1] < 0x80 {
		r.at += 2
		return qosFromWire(uint64(b[1])), 0
	}
	for e := extensions(header); r.next(&e); {
		switch e.id {
		case extQoS:
			q = qosFromWire(e.value)
		case extNodeID:
			node = uint16(e.value)
		default:
			r.skip(&e)
		}
	}
	return q, node
}
