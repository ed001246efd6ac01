package wire

import (
	"math"
	"time"
)

const (
	extTarget  = extUint | extMandatory | 4
	extBudget  = extUint | 5
	extTimeout = extUint | 6

	extQueryValue      = extBytes | 3
	extQueryAttachment = extBytes | 5
)

// Target says which queryables a query is for.
type Target uint8

// The targets.
const (
	TargetBestMatching Target = iota
	TargetAll
	TargetAllComplete
)

// Consolidation says how the asker thins out replies for one key.
type Consolidation uint8

// The consolidation modes.
const (
	ConsolidationAuto Consolidation = iota
	ConsolidationNone
	ConsolidationMonotonic
	ConsolidationLatest
)

func (r *reader) consolidation() Consolidation {
	if v := r.varint(); v <= uint64(ConsolidationLatest) {
		return Consolidation(v)
	}
	return ConsolidationAuto
}

// Request carries a query.
//
//	z id, key, extensions, QUERY
type Request struct {
	// ID belongs to the sender, on this hop only.
	ID     uint32
	Key    Key
	QoS    QoS
	NodeID uint16
	Target Target
	// Budget is the most replies wanted, or zero for no limit.
	Budget uint32
	// Timeout is zero if the request has none. It travels in milliseconds.
	Timeout time.Duration
	Query   Query
}

// Query is the body of a Request.
//
//	[C: z consolidation], [P: bytes parameters], extensions
type Query struct {
	Consolidation Consolidation
	Parameters    string
	Source        Source
	// HasPayload says whether Encoding and Payload are present.
	HasPayload bool
	Encoding   Encoding
	Payload    []byte
	// Attachment is nil if there is none.
	Attachment []byte
	Unknown    Extensions
}

func (m *Request) appendAround(b []byte) (out []byte, gap int, payload []byte) {
	c := chain(len(b))
	b = m.Key.append(AppendVarint(append(b, idRequest|m.Key.flags()), uint64(m.ID)))
	b = c.qos(b, m.QoS)
	if m.Target != TargetBestMatching {
		b = c.uint(b, extTarget, uint64(m.Target))
	}
	if m.Budget != 0 {
		b = c.uint(b, extBudget, uint64(m.Budget))
	}
	if m.Timeout > 0 {
		b = c.uint(b, extTimeout, uint64(max(m.Timeout.Milliseconds(), 1)))
	}
	return m.Query.appendAround(c.routing(b, 0, m.NodeID))
}

func (m *Request) decode(r *reader, h byte) {
	*m = Request{ID: r.uint32()}
	m.Key.decode(r, h)
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extQoS:
			m.QoS = qosFromWire(e.value)
		case extNodeID:
			m.NodeID = uint16(e.value)
		case extTarget:
			if m.Target = Target(e.value); e.value > uint64(TargetAllComplete) {
				r.fail("unknown target")
			}
		case extBudget:
			m.Budget = uint32(min(e.value, math.MaxUint32))
		case extTimeout:
			m.Timeout = duration(max(e.value, 1), time.Millisecond)
		default:
			r.skip(&e)
		}
	}
	m.Query.decode(r)
}

// duration saturates well below the largest Duration, so that sums are safe.
func duration(n uint64, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(n, uint64(century/unit))) * unit
}

func (q *Query) appendAround(b []byte) (out []byte, gap int, payload []byte) {
	c := chain(len(b))
	b = append(b, idQuery|flagIf(q.Consolidation != ConsolidationAuto, flag5)|flagIf(q.Parameters != "", flag6))
	if q.Consolidation != ConsolidationAuto {
		b = append(b, byte(q.Consolidation))
	}
	if q.Parameters != "" {
		b = AppendBytes(b, q.Parameters)
	}
	b = c.source(b, &q.Source)
	if q.HasPayload {
		payload = q.Payload
		b = q.Encoding.append(c.uint(b, extQueryValue, uint64(q.Encoding.size()+len(payload))))
	}
	gap = len(b)
	if q.Attachment != nil {
		b = c.bytes(b, extQueryAttachment, q.Attachment)
	}
	return c.all(b, q.Unknown), gap, payload
}

func (q *Query) decode(r *reader) {
	h := r.header(idQuery)
	if h&flag5 != 0 {
		q.Consolidation = r.consolidation()
	}
	if h&flag6 != 0 {
		q.Parameters = r.text(r.bytes(), math.MaxInt)
	}
	for e := extensions(h); r.next(&e); {
		switch e.id {
		case extSource:
			q.Source = r.source(e.body)
		case extQueryValue:
			value := reader{b: e.body}
			q.HasPayload, q.Encoding, q.Payload = true, value.encoding(), value.rest()
			r.adopt(&value)
		case extQueryAttachment:
			q.Attachment = e.body
		default:
			q.Unknown = r.keep(&e, q.Unknown)
		}
	}
}
