package wire

import "github.com/varve-io/varve/hlc"

const extResponder = extBytes | 3

// Responder names the queryable that replied. A zero ID means none.
type Responder struct {
	ID     hlc.ID
	Entity uint32
}

// Response carries one reply or one error.
//
//	z id, key, extensions, REPLY or ERR
//	REPLY: [C: z consolidation], extensions, PUT or DEL
//	ERR:   [E: encoding], extensions, bytes payload
type Response struct {
	ID        uint32
	Key       Key
	QoS       QoS
	Responder Responder
	// Error makes it an ERR, which uses only the Encoding, Source, Payload and
	// Unknown of Sample.
	Error  bool
	Sample Sample
	// Consolidation and Unknown belong to the REPLY around Sample.
	Consolidation Consolidation
	Unknown       Extensions
}

func (m *Response) appendHead(b []byte) (head, payload []byte) {
	c := chain(len(b))
	b = m.Key.append(AppendVarint(append(b, idResponse|m.Key.flags()), uint64(m.ID)))
	b = c.qos(b, m.QoS)
	if !m.Responder.ID.IsZero() {
		b = appendPackedID(c.open(b, extResponder), &m.Responder.ID, 0)
		b = c.seal(AppendVarint(b, uint64(m.Responder.Entity)))
	}
	if m.Error {
		return m.Sample.appendErrorHead(b), m.Sample.Payload
	}
	c = chain(len(b))
	if m.Consolidation == ConsolidationAuto {
		b = append(b, idReply)
	} else {
		b = append(b, idReply|flag5, byte(m.Consolidation))
	}
	if len(m.Unknown) > 0 {
		b = c.all(b, m.Unknown)
	}
	return m.Sample.appendHead(b)
}

func (m *Response) decode(r *reader, h byte) {
	*m = Response{ID: r.uint32()}
	m.Key.decode(r, h)
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extQoS:
			m.QoS = qosFromWire(e.value)
		case extResponder:
			inner := reader{b: e.body}
			m.Responder.ID, _ = inner.packedID()
			m.Responder.Entity = inner.uint32()
			r.adopt(&inner)
		default:
			r.skip(&e)
		}
	}
	switch h = r.byte(); h & idMask {
	case idReply:
		if h&flag5 != 0 {
			m.Consolidation = r.consolidation()
		}
		for e := extensions(h); r.next(&e); {
			m.Unknown = r.keep(&e, m.Unknown)
		}
		m.Sample.decode(r)
	case idError:
		m.Error = true
		m.Sample.decodeError(r, h)
	default:
		r.fail("its body is neither REPLY nor ERR")
	}
}

func (s *Sample) appendErrorHead(b []byte) []byte {
	c := chain(len(b))
	if s.Encoding.isZero() {
		b = append(b, idError)
	} else {
		b = s.Encoding.append(append(b, idError|flag6))
	}
	return AppendVarint(c.all(c.source(b, &s.Source), s.Unknown), uint64(len(s.Payload)))
}

func (s *Sample) decodeError(r *reader, h byte) {
	if h&flag6 != 0 {
		s.Encoding = r.encoding()
	}
	for e := extensions(h); r.next(&e); {
		if e.id == extSource {
			s.Source = r.source(e.body)
		} else {
			s.Unknown = r.keep(&e, s.Unknown)
		}
	}
	s.Payload = r.bytes()
}

// ResponseFinal ends the responses to a request.
//
//	z id, extensions
type ResponseFinal struct {
	ID  uint32
	QoS QoS
}

func (m *ResponseFinal) append(b []byte) []byte {
	c := chain(len(b))
	return c.qos(AppendVarint(append(b, idResponseFinal), uint64(m.ID)), m.QoS)
}

func (m *ResponseFinal) decode(r *reader, h byte) {
	m.ID = r.uint32()
	m.QoS, _ = r.routing(h)
}
