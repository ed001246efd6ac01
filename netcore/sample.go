package netcore

import (
	"strings"
	"unsafe"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/wire"
)

// Kind says whether a sample sets or removes a value.
type Kind uint8

// The kinds.
const (
	Put Kind = iota
	Delete
)

// String returns "put" or "delete".
func (k Kind) String() string {
	if k == Delete {
		return "delete"
	}
	return "put"
}

// Encoding describes a payload by a well-known id and an optional schema.
type Encoding = wire.Encoding

// ParseEncoding reads a media type such as "application/json".
func ParseEncoding(text string) Encoding { return wire.ParseEncoding(text) }

// Source names a publisher and a place in its sequence. A zero ID means none.
type Source = wire.Source

// Origin says from which neighbour or local session a message entered this
// node. It never changes, and may be kept.
type Origin = routing.Origin

// Sample is a put or a delete.
type Sample struct {
	Key      string
	Kind     Kind
	Payload  []byte
	Encoding Encoding
	// Timestamp is zero if the sample has none.
	Timestamp hlc.Timestamp
	// Attachment is nil if there is none, which differs from an empty one.
	Attachment []byte
	Source     Source
	QoS        QoS
	// Settled, on a sample being published, says that its timestamp is final: no
	// varve node replaces it, however far ahead it is.
	Settled bool
	// From is set on a sample that a subscriber receives, and on a reply that
	// came over a link.
	From *Origin
}

// Clone returns a copy that shares no buffer with s.
func (s *Sample) Clone() *Sample {
	c := *s
	c.detach()
	return &c
}

// detach moves what s borrows into one allocation of its own.
func (s *Sample) detach() {
	buffer := make([]byte, 0, s.size())
	s.Payload = copyInto(&buffer, s.Payload)
	s.Attachment = copyInto(&buffer, s.Attachment)
	key := copyInto(&buffer, []byte(s.Key))
	s.Key = unsafe.String(unsafe.SliceData(key), len(key)) // no slice that we hand out reaches these bytes
	s.Encoding.Schema = strings.Clone(s.Encoding.Schema)
}

func (s *Sample) size() int { return len(s.Key) + len(s.Payload) + len(s.Attachment) }

func copyInto(buffer *[]byte, b []byte) []byte {
	if b == nil {
		return nil
	}
	start := len(*buffer)
	*buffer = append(*buffer, b...)
	return (*buffer)[start:len(*buffer):len(*buffer)]
}

func (s *Sample) fromWire(key string, qos wire.QoS, m *wire.Sample) {
	s.Key, s.Kind, s.QoS = key, Put, qosFromWire(qos)
	if m.Delete {
		s.Kind = Delete
	}
	s.Payload, s.Encoding, s.Timestamp, s.Attachment, s.Source = m.Payload, m.Encoding, m.Timestamp, m.Attachment, m.Source
}

func (s *Sample) toWire(m *wire.Sample) {
	m.Timestamp, m.Attachment, m.Source = s.Timestamp, s.Attachment, s.Source
	if m.Delete = s.Kind == Delete; !m.Delete {
		m.Payload, m.Encoding = s.Payload, s.Encoding
	}
}
