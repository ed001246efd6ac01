package wire

import "github.com/varve-io/varve/hlc"

// Ids of the bodies that network messages carry.
const (
	idPut    = 1
	idDelete = 2
	idQuery  = 3
	idReply  = 4
	idError  = 5
)

const (
	extSource           = extBytes | 1
	extDeleteAttachment = extBytes | 2
	extPutAttachment    = extBytes | 3
)

// Push carries a publication.
//
//	key, extensions, PUT or DEL
type Push struct {
	Key Key
	QoS QoS
	// NodeID is the router where the message entered, as its sender numbers
	// that router in link states.
	NodeID uint16
	Sample Sample
}

func (m *Push) appendHead(b []byte) (head, payload []byte) {
	c := chain(len(b))
	b = m.Key.append(append(b, idPush|m.Key.flags()))
	return m.Sample.appendHead(c.routing(b, m.QoS, m.NodeID))
}

func (m *Push) decode(r *reader, h byte) {
	*m = Push{}
	m.Key.decode(r, h)
	m.QoS, m.NodeID = r.routing(h)
	m.Sample.decode(r)
}

// Source names a publisher and a place in its sequence. A zero ID means none.
type Source struct {
	ID       hlc.ID
	Entity   uint32
	Sequence uint32
}

func (c *chain) source(b []byte, s *Source) []byte {
	if s.ID.IsZero() {
		return b
	}
	b = appendPackedID(c.open(b, extSource), &s.ID, 0)
	return c.seal(AppendVarint(AppendVarint(b, uint64(s.Entity)), uint64(s.Sequence)))
}

func (r *reader) source(body []byte) (s Source) {
	inner := reader{b: body}
	s.ID, _ = inner.packedID()
	s.Entity, s.Sequence = inner.uint32(), inner.uint32()
	r.adopt(&inner)
	return s
}

// Sample is a put or a delete.
//
//	PUT: [T: timestamp], [E: encoding], extensions, bytes payload
//	DEL: [T: timestamp], extensions
type Sample struct {
	// Delete makes it a DEL, which has no encoding or payload.
	Delete    bool
	Timestamp hlc.Timestamp
	Encoding  Encoding
	Source    Source
	// Attachment is nil if there is none, which differs from an empty one.
	Attachment []byte
	Payload    []byte
	Unknown    Extensions
}

func (s *Sample) appendHead(b []byte) (head, payload []byte) {
	c := chain(len(b))
	id, attachment := byte(idPut), byte(extPutAttachment)
	if s.Delete {
		id, attachment = idDelete, extDeleteAttachment
	}
	stamped, encoded := !s.Timestamp.IsZero(), !s.Delete && !s.Encoding.isZero()
	b = append(b, id|flagIf(stamped, flag5)|flagIf(encoded, flag6))
	if stamped {
		b = appendTimestamp(b, &s.Timestamp)
	}
	if encoded {
		b = s.Encoding.append(b)
	}
	b = c.source(b, &s.Source)
	if s.Attachment != nil {
		b = c.bytes(b, attachment, s.Attachment)
	}
	if len(s.Unknown) > 0 {
		b = c.all(b, s.Unknown)
	}
	if s.Delete {
		return b, nil
	}
	return AppendVarint(b, uint64(len(s.Payload))), s.Payload
}

// decode fills a zeroed s.
func (s *Sample) decode(r *reader) {
	h := r.byte()
	attachment := byte(extPutAttachment)
	switch h & idMask {
	case idPut:
	case idDelete:
		s.Delete, attachment = true, extDeleteAttachment
	default:
		r.fail("its body is neither PUT nor DEL")
	}
	if h&flag5 != 0 {
		s.Timestamp = r.timestamp()
	}
	if h&flag6 != 0 && !s.Delete {
		s.Encoding = r.encoding()
	}
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extSource:
			s.Source = r.source(e.body)
		case attachment:
			s.Attachment = e.body
		default:
			s.Unknown = r.keep(&e, s.Unknown)
		}
	}
	if !s.Delete {
		s.Payload = r.bytes()
	}
}
